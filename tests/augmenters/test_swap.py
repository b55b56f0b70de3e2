import itertools
import sqlite3

import pytest

import compgen
from compgen.augmenters import alignment, table
from compgen.augmenters.augmenter import Sampling
from compgen.csl.settings import Csl

NAMES = ("ann", "bob", "cy", "di", "ed", "flo")
KIN = {"mother": "mum", "father": "dad", "friend": "pal"}


def augmented(pairs, by="swap", samples=300, seed=0, **options):
    task = compgen.Task(train=pairs, **options).benchmark
    return table.find(by)(task, task.examples("train"), Sampling(by, samples, seed, Csl()))


def family(depth):
    """Every pair of a small language, up to so many relatives in a row."""
    for length, name in itertools.product(range(depth + 1), NAMES):
        for chain in itertools.product(KIN, repeat=length):
            words = "".join(f"{word} of " for word in chain) + name
            program = "".join(f"{KIN[word]}(" for word in chain) + name + ")" * length
            yield f"call {words} now", f"phone({program})"
            yield f"please text {words}", f"message({program})"


def test_samples_are_true_new_and_deeper_than_training():
    train = list(family(1)) + list(family(2))[::5]
    found = augmented(train)
    pairs = [(e.input, e.target) for e in found.samples]
    assert len(set(pairs)) == len(pairs) > 200
    assert set(pairs) <= set(family(6)) - set(train)
    assert max(target.count("(") for _, target in pairs) > 3
    assert augmented(train).samples == found.samples != augmented(train, seed=1).samples


def test_entities_are_numbered_in_the_order_of_the_new_input():
    train = [
        (f"{verb} m0 with {word} of m1", f"{verb}s(m0, {KIN[word]}(m1))")
        for verb, word in itertools.product(("meet", "link"), KIN)
    ] + [(f"meet {word} of m0 with m1", f"meets({KIN[word]}(m0), m1)") for word in KIN]
    samples = augmented(train).samples
    assert len(samples) > 10
    for example in samples:
        assert [word for word in example.input.split() if word[1:].isdigit()] == ["m0", "m1"]
        assert example.target.index("m0") < example.target.index("m1")


def test_a_parse_keeps_the_words_of_its_input():
    train = [
        (f"Call {name} {time}!", f"[IN:CALL Call [SL:WHO {name} ] [SL:WHEN {time}! ] ]")
        for name, time in zip(
            NAMES, ["at 5", "now", "at 6:30", "soon", "today", "then"], strict=True
        )
    ]
    samples = augmented(train).samples
    assert len(samples) > 5
    for example in samples:
        assert [t for t in example.target.split() if t[0] not in "[]"] == example.input.split()


def test_a_query_becomes_a_subquery_with_aliases_of_its_own():
    rows = list(itertools.pairwise(NAMES))
    ask = "SELECT T1.{} FROM people AS T1 WHERE T1.name = '{}'"
    nested = "SELECT T1.age FROM people AS T1 WHERE T1.name IN ( {} )"
    inner = ask.replace("T1", "T2").format
    train = [(f"{c} of {name}", ask.format(c, name)) for c in ("age", "boss") for name in NAMES]
    train += [(f"age of boss of {name}", nested.format(inner("boss", name))) for name in NAMES[:2]]
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE people (name, boss, age)")
    database.executemany("INSERT INTO people VALUES (?, ?, 30)", rows)
    samples = augmented(train).samples
    assert any("T3" in example.target for example in samples)
    for example in samples:
        *columns, name = example.input.split(" of ")
        answer = name
        for column in reversed(columns):
            answer = 30 if column == "age" and answer in dict(rows) else dict(rows).get(answer)
        assert database.execute(example.target).fetchall() == [(answer,)] * bool(answer)
        aliases = [word for word in example.target.split() if word in ("T1", "T2", "T3", "T4")]
        assert aliases == ["T1", "T2", "T3", "T4"][: len(columns)]
    database.close()


def test_model_1_finds_the_words_that_go_together():
    """The example of Koehn's Statistical Machine Translation, section 4.2."""
    rows = [("das haus", "the house"), ("das buch", "the book"), ("ein buch", "a book")]
    links = alignment.align([(a.split(), b.split()[::-1]) for a, b in rows])
    assert links == [{0: 1, 1: 0}] * 3


def test_auto_says_why_it_passes_over_an_augmenter(caplog):
    filler = " very" * 90
    found = augmented([(text + filler, target) for text, target in family(1)], by="auto")
    assert (found.report["by"], "up to 80 words" in found.report["why"]) == ("swap", True)
    found = augmented([(f"{name}{filler}", "GO GO") for name in NAMES], by="auto")
    assert (found.samples, found.report["by"]) == ([], None)
    assert "no subtrees to swap" in caplog.text


def test_auto_draws_on_both_augmenters_where_both_suit():
    found = augmented(list(family(1)), by="auto", samples=40)
    makers = [example.id.partition("-")[0] for example in found.samples]
    assert (found.report["by"], makers) == ("csl+swap", ["csl", "swap"] * 20)
    assert "rules.qcfg" in found.files


@pytest.mark.parametrize("count", [1, 41, 2000])
def test_auto_takes_each_augmenters_own_samples_in_turns(count):
    """These pairs have far fewer than 1,000 swaps, so CSL makes up the largest count."""
    alone = [augmented(list(family(1)), by=by, samples=count).samples for by in ("csl", "swap")]
    turns = [sample for turn in itertools.zip_longest(*alone) for sample in turn if sample]
    assert augmented(list(family(1)), by="auto", samples=count).samples == turns[:count]


def test_the_command_writes_a_task(cgen, tmp_path):
    compgen.Task(train=list(family(1)), test=list(family(2))[-5:]).save(tmp_path / "task")
    outcome = cgen(
        "augment", tmp_path / "task", "--by", "swap", "--samples", 48, "--out", tmp_path / "a"
    )
    assert "48 new pairs" in outcome.out
    assert len(compgen.benchmark(tmp_path / "a").examples("train")) == 96
    with pytest.raises(compgen.UserError, match="augmenter 'swop'"):
        table.find("swop")
