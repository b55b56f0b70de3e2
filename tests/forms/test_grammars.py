import random

import pytest

import compgen
from compgen.data.sampling import sample
from compgen.errors import UserError
from compgen.forms.catalog import FORMALISMS
from compgen.forms.grammars import notation, symbols
from compgen.forms.grammars.inference import infer
from compgen.metrics.matching import unbalanced
from tests.programs import PROGRAMS, generate

FUNQL = FORMALISMS["funql"]


@pytest.mark.parametrize("tight", [False, True])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_grammar_takes_its_targets_and_gives_only_well_formed_programs(name, tight):
    grammar = infer(PROGRAMS[name], FORMALISMS[name], tight=tight)
    assert all(map(grammar.accepts, PROGRAMS[name]))
    assert notation.read(notation.write(grammar), "file") == grammar
    generator = random.Random(0)
    programs = set(filter(None, (generate(grammar, generator) for _ in range(300))))
    assert programs if tight else len(programs) > 5
    for program in programs:
        assert FORMALISMS[name].parse(program) is not None, program
        assert not unbalanced(program)
        assert grammar.accepts(program)


def test_loose_keeps_symbols_and_arities_and_tight_also_types():
    targets = ["answer ( count ( city ) )", "answer ( twice ( size ( river ) , 0 ) )"]
    loose, tight = (infer(targets, FUNQL, tight=tight) for tight in (False, True))
    assert loose.accepts("answer(count(size(0)))")
    assert not tight.accepts("answer(count(size(0)))")
    for wrong in ("count(city)", "answer(count(city,city))", "answer(lake)", "answer(city", ""):
        assert not loose.accepts(wrong)


def test_the_tight_grammar_tells_verbs_from_nouns(real_data):
    cogs = compgen.benchmark("cogs")
    grammar = infer((e.target for e in cogs.examples("train")), cogs.formalism, tight=True)
    targets = [example.target for example in sample(cogs.examples("gen_validation"), 300)]
    unknown = [target for target in targets if not _known(grammar, target)]  # Such as `monastery`.
    assert [target for target in targets if not grammar.accepts(target)] == unknown
    assert len(unknown) < 10
    for wrong in ("eat ( agent = * sleep )", "cake ( agent = Emma )", "say ( ccomp = Emma )"):
        assert not grammar.accepts(wrong)


def test_a_malformed_training_target_is_allowed_as_it_stands(caplog):
    grammar = infer(["answer ( city )", "answer ( river ) )"], FUNQL)
    assert grammar.accepts("answer(river))")
    assert not grammar.accepts("answer(city))")


def _known(grammar, target):
    known = {symbol for production in grammar.productions for symbol in production.right}
    return all(known & {*symbols.readings(t, grammar.signs)} for t in grammar.tokens(target))


@pytest.mark.parametrize(
    "name",
    [
        *(f"geoquery_{kind}{n}" for kind in ("template", "tmcd") for n in (1, 2, 3)),
        *("geoquery_length", "cogs", "cogs_original", "cfq_mcd1", "cfq_mcd1_rir", "scan_mcd1"),
    ],
)
def test_the_loose_grammar_leaves_room_for_validation_targets(real_data, name):
    task = compgen.benchmark(name)
    train = sample(task.examples("train"), 5000 if "cfq" in name else None)
    grammar = infer((example.target for example in train), task.formalism)
    assert all(grammar.accepts(example.target) for example in sample(train, 200))
    split = "gen_validation" if "gen_validation" in task.splits else "validation"
    targets = [e.target for e in sample(task.examples(split), 200) if _known(grammar, e.target)]
    assert len(targets) > 80
    assert sum(map(grammar.accepts, targets)) >= 0.99 * len(targets)


def test_the_files_of_csls_authors_are_read(shared, real_data):
    text = (shared / "reference/csl/geo_target_cfg.txt").read_text()
    grammar = notation.read(text, "geo")
    assert all(
        grammar.accepts(e.target) for e in compgen.benchmark("geoquery_tmcd1").examples("train")
    )
    assert not grammar.accepts("answer ( len ( population_1 ( m0 ) ) )")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ROOT => f ( ##ARGS )\nARG => x", r"line 1: Unknown nonterminal '##ARGS'.*'##ARG'"),
        ("ROOT => x\nROOT -> y", "line 2: expected"),
        ("ROOT => f ( ##A )\nA => g ( ##A )", "derives no text"),
        ("ROOT =>", "right side is empty"),
        ("A => x", "no line `ROOT"),
        ("%format 3\nROOT => x", "newer compgen"),
        ("%signs ( a\nROOT => x", "can't be a sign"),
    ],
)
def test_a_mistake_in_a_file_is_named(text, message):
    with pytest.raises(UserError, match=message):
        notation.read(text, "mine.cfg")


def test_the_command_prints_a_file_that_reads_back(cgen, tiny_task):
    grammar = notation.read(cgen("grammar", tiny_task).out, "stdout")
    assert grammar.accepts("sees { hen , cat }")
    assert not grammar.accepts("sees { hen , cat")
