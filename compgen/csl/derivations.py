"""Every derivation of a known pair, packed."""

import itertools
from collections.abc import Sequence

from compgen.csl.rules import ByEnds, Rule, fill, is_slot, matches

# A rule, and the pair that fills each of its slots.
Step = tuple[Rule, tuple[tuple[str, str], ...]]
# A stretch of the source -> each target that it derives -> the steps that do so
Chart = dict[str, dict[str, list[Step]]]


def chart(pair: Rule, rules: Sequence[Rule], wraps: int = 1) -> Chart:
    """Only targets that are a stretch of the pair's are kept. A slot of `pair` derives itself.

    A rule whose source is a lone slot applies up to `wraps` times in a row.
    """
    wrappers = [rule for rule in rules if is_slot(rule.source) and not is_slot(rule.target)]
    others = ByEnds([rule for rule in rules if not is_slot(rule.source)])
    found: Chart = {}

    def targets(source: str) -> dict[str, list[Step]]:
        if source in found:
            return found[source]
        steps: dict[str, list[Step]] = {source: []} if is_slot(source) else {}
        found[source] = steps
        for rule in others[source[0] + source[-1]]:
            for covered in matches(rule.source, source, targets):
                for fillers in itertools.product(*map(found.__getitem__, covered)):
                    if (target := fill(rule.target, fillers)) in pair.target:
                        children = tuple(zip(covered, fillers, strict=True))
                        steps.setdefault(target, []).append((rule, children))
        if not wrappers:
            return steps
        inner = list(steps)
        for _ in range(wraps):
            before = len(steps)
            for rule, filler in itertools.product(wrappers, inner):
                if (target := fill(rule.target, [filler])) in pair.target:
                    steps.setdefault(target, []).append((rule, ((source, filler),)))
            inner = list(steps)[before:]
        return steps

    targets(pair.source)
    return found


def derives(pair: Rule, rules: Sequence[Rule], wraps: int = 1) -> bool:
    return pair.target in chart(pair, rules, wraps)[pair.source]
