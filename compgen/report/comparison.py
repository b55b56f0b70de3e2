"""Two runs on the same examples: a paired test, and what the second fixes and breaks."""

import os
from typing import Any

import numpy as np

from compgen.benchmarks.benchmark import SPLIT_ALIASES
from compgen.errors import UserError, unknown
from compgen.metrics.paired import difference
from compgen.records.saved_run import SavedRun
from compgen.report import names
from compgen.report.lines import differing
from compgen.report.runs import Outcome, Run, read_run
from compgen.report.terminal import printable


def _pairs(first: Outcome, second: Outcome) -> list[tuple[int, int]]:
    """Positions of the same example in each; none unless one's examples are all in the other."""
    places = {(item.id, item.input): j for j, item in enumerate(second.items)}
    keys = [(item.id, item.input) for item in first.items]
    pairs = [(i, places[key]) for i, key in enumerate(keys) if key in places]
    return pairs if len(pairs) == min(len(first.items), len(second.items)) else []


def _compare_split(split: str, first: Outcome, second: Outcome, key: str | None) -> dict[str, Any]:
    pairs = _pairs(first, second)
    if not pairs:
        raise UserError(
            f"The runs were scored on different examples of {split!r} ({len(first.items):,} and "
            f"{len(second.items):,}), so they can't be paired. Use the same task and --limit."
        )
    key = key or names.headline(first.summary)
    one, other = first.values(key), second.values(key)
    if one is None or other is None:
        shared = [k for k in names.score_keys(first.summary) if k in second.summary]
        raise unknown(f"metric of both runs on {split!r}:", key, shared)
    # A metric of the user's may not apply to every example.
    pairs = [(i, j) for i, j in pairs if not np.isnan(one[i] + other[j])]
    if not pairs:
        raise UserError(f"{key} applies to no example that the runs share in {split!r}.")
    before, after = [one[i] for i, _ in pairs], [other[j] for _, j in pairs]
    change = difference(before, after)
    changed = sorted(pairs, key=lambda pair: -abs(other[pair[1]] - one[pair[0]]))

    def examples(sign: int) -> list[dict[str, Any]]:
        return [
            {
                **first.items[i]._asdict(),
                "first": first.predictions[i],
                "second": second.predictions[j],
            }
            for i, j in changed
            if np.sign(other[j] - one[i]) == sign
        ]

    notes = []
    if len(first.items) != len(second.items):
        notes.append(
            f"The runs scored {len(first.items):,} and {len(second.items):,} examples. "
            "Only those in both count here."
        )
    if any(first.items[i].target != second.items[j].target for i, j in pairs):
        notes.append("The gold outputs differ, and each run is scored against its own.")
    return {
        "metric": key,
        "n": len(pairs),
        "first": 100 * float(np.mean(before)),
        "second": 100 * float(np.mean(after)),
        "difference": change.points,
        "difference_ci": list(change.interval),
        "p_value": change.p_value,
        "test": change.test,
        "fixed": examples(1),
        "broken": examples(-1),
        "notes": notes,
    }


def _name(run: Run) -> str:
    return f"{run.task}, {run.model}, {run.method_name}, seed {run.seed} ({run.path})"


def compare(
    first: str | os.PathLike[str],
    second: str | os.PathLike[str],
    split: str | None = None,
    metric: str | None = None,
) -> dict[str, Any]:
    """What `cgen compare --json` prints. By default, every shared split but validation."""
    one, other = runs = [read_run(SavedRun(path)) for path in (first, second)]
    shared = [name for name in one.outcomes if name in other.outcomes]
    if not shared:
        raise UserError(
            f"The runs share no split: the first has {', '.join(one.outcomes)}, "
            f"and the second {', '.join(other.outcomes)}."
        )
    if split and split not in shared:
        split = SPLIT_ALIASES.get(split, split)
    if split and split not in shared:
        raise unknown("split of both runs:", split, shared)
    chosen = [split] if split else [name for name in shared if name != "validation"] or shared
    shapes = {run.architecture for run in runs if one.model != other.model}
    return {
        "first": _name(one),
        "second": _name(other),
        "oracle": one.oracle or other.oracle,
        "settings": {
            key: [run.settings.get(key, "unset") for run in runs]
            for key in differing(runs)
            if key.partition(".")[0] not in shapes
        },
        "splits": {
            name: _compare_split(name, one.outcomes[name], other.outcomes[name], metric)
            for name in chosen
        },
    }


def _split_lines(split: str, result: dict[str, Any], most: int) -> list[str]:
    low, high = result["difference_ci"]
    verdict = "The difference can't be told from chance."
    if result["p_value"] < 0.05:
        verdict = f"The second is {'higher' if result['difference'] > 0 else 'lower'}."
    lines = [
        "",
        f"{split}, {names.count(result['n'], 'example')}: {names.score(result['metric'])} "
        f"{result['first']:.1f} -> {result['second']:.1f}",
        f"  difference {result['difference']:+z.1f} [{low:+.1f}, {high:+.1f}], "
        f"p = {result['p_value']:.2g} ({result['test']}). {verdict}",
        f"  The second fixes {len(result['fixed']):,} and breaks {len(result['broken']):,}.",
        *(f"  {note}" for note in result["notes"]),
    ]
    for change in ("fixed", "broken"):
        for example in result[change][:most]:
            lines += ["", f"  {change} #{example['id']}"]
            lines += [f"    {k:<7}{example[k]}" for k in ("input", "target", "first", "second")]
        if 0 < most < len(result[change]):
            lines += [
                "",
                f"  {len(result[change]) - most:,} more {change}: see --examples or --json.",
            ]
    return lines


def print_comparison(comparison: dict[str, Any], most: int) -> None:
    """Prints the tests, each with up to `most` examples fixed and as many broken."""
    lines = [f"first:  {comparison['first']}", f"second: {comparison['second']}"]
    lines += [f"  {key}: {a} -> {b}" for key, (a, b) in comparison["settings"].items()]
    if comparison["oracle"]:
        lines.append("An oracle retriever sees the gold output: its score is no fair rival.")
    for split, result in comparison["splits"].items():
        lines += _split_lines(split, result, most)
    print("\n".join(map(printable, lines)))
