"""The rules that, by one substitution with a known rule, give another."""

import functools
from collections.abc import Iterator

from compgen.csl.rules import SLOTS, Rule, is_slot, renumbered, slots
from compgen.csl.settings import Recipe

_UNNUMBERED = dict.fromkeys(map(ord, SLOTS), 1)
_NEW = SLOTS[-1]


def factors(whole: Rule, known: Rule, recipe: Recipe) -> list[Rule]:
    found = list(_within(whole, known))
    if recipe.lone_slots or not is_slot(known.target):
        found += _around(whole, known, recipe)
    return [
        rule
        for rule in found
        if not is_slot(rule.source) and (recipe.lone_slots or not is_slot(rule.target))
    ]


@functools.lru_cache(1 << 16)
def _unnumbered(side: str) -> str:
    return side.translate(_UNNUMBERED)


def _starts(part: str, side: str) -> list[int]:
    part, side = _unnumbered(part), _unnumbered(side)
    starts = [side.find(part)]
    while starts[-1] >= 0:
        starts.append(side.find(part, starts[-1] + 1))
    return starts[:-1]


def _around(whole: Rule, known: Rule, recipe: Recipe) -> Iterator[Rule]:
    """What is left when `known` is taken out."""
    in_source, in_target = _starts(known.source, whole.source), _starts(known.target, whole.target)
    if len(in_source) != 1 or not in_target or (len(in_target) > 1 and not recipe.repeated_slots):
        return
    source = whole.source[in_source[0] :][: len(known.source)]
    target = whole.target[in_target[0] :][: len(known.target)]
    # `count` skips overlaps, and copies whose slots differ.
    if whole.target.count(target) != len(in_target) or set(slots(source)) != set(slots(target)):
        return
    rest = whole.source.replace(source, _NEW), whole.target.replace(target, _NEW)
    if renumbered(source, target) == known and set(slots(rest[0])) == set(slots(rest[1])):
        rule = renumbered(*rest)
        if rule.arity <= recipe.max_arity:
            yield rule


def _within(whole: Rule, known: Rule) -> Iterator[Rule]:
    """What fills one slot of `known`, while each of its others is a slot of `whole`."""
    growth = len(whole.source) - len(known.source)
    for slot in slots(known.source) if growth >= 0 else ():
        at = known.source.index(slot)
        source = whole.source[at : at + growth + 1]
        outside = whole.source[:at] + _NEW + whole.source[at + growth + 1 :]
        if outside.translate(_UNNUMBERED) != _unnumbered(known.source):
            continue
        more, rest = divmod(len(whole.target) - len(known.target), known.target.count(slot))
        target = whole.target[known.target.index(slot) :][: more + 1]
        fillers = {ord(a): b for a, b in zip(slots(known.source), slots(outside), strict=True)}
        if (
            more >= 0
            and not rest
            and known.target.translate(fillers | {ord(slot): target}) == whole.target
            and set(slots(source)) == set(slots(target))
        ):
            yield renumbered(source, target)
