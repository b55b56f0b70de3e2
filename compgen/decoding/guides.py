"""Holding a search to a grammar. That needs the host, so the devices take one step at a time."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from compgen.decoding.beam import BeamGuidance, Beams
from compgen.decoding.constraint import Constraint, Matcher
from compgen.decoding.greedy import Guidance, Outputs
from compgen.decoding.logits import FAILED


@dataclasses.dataclass
class _Checked:
    matcher: Matcher
    length: int = 1  # Of the tokens that it has taken, with the opening one.
    # A mask costs far more than a check. One that has been refused before is worth it.
    has_strayed: bool = False


class GreedyGuide:
    """Checks each new token. At one that is refused, the output goes back and is given a mask."""

    def __init__(self, constraint: Constraint, texts: Mapping[int, str]) -> None:
        self._constraint, self._texts = constraint, texts
        self._checked: dict[int, _Checked] = {}  # By input, of those that have a seat.

    def __call__(self, numbers: np.ndarray, outputs: Outputs) -> tuple[Outputs, Guidance]:
        lengths, live = outputs.lengths.copy(), outputs.live.copy()
        before, self._checked, matchers = self._checked, {}, {}
        for seat in np.flatnonzero(numbers >= 0).tolist():
            place, number = divmod(seat, numbers.shape[1]), int(numbers.flat[seat])
            own = before.get(number) or _Checked(self._constraint.start(self._texts.get(number)))
            self._checked[number] = own
            for token in outputs.tokens[place][own.length : lengths[place]].tolist():
                if token != FAILED and not Constraint.takes(own.matcher, token):
                    lengths[place], live[place], own.has_strayed = own.length, True, True
                    break
                own.length += 1
            if own.has_strayed and live[place]:
                matchers[seat] = own.matcher
        masks = self._constraint.mask(matchers, numbers.size).reshape(*numbers.shape, -1)
        masked = np.isin(np.arange(numbers.size), list(matchers)).reshape(numbers.shape)
        return outputs._replace(lengths=lengths, live=live), Guidance(lengths, live, masked, masks)


class BeamGuide:
    """Follows each hypothesis with a matcher, and gives it a mask for every step.

    The devices choose an input's seat, so its first step has the mask of the whole grammar. If its
    own part of the grammar refuses a token of that step, the beam starts again.
    """

    def __init__(self, constraint: Constraint, texts: Mapping[int, str]) -> None:
        self._constraint, self._texts = constraint, texts
        self._first_mask = constraint.mask({0: constraint.start()}, 1)
        self._matchers: dict[int, dict[int, Matcher]] = {}  # By input, and by place in its beam.

    def __call__(self, numbers: np.ndarray, beams: Beams) -> tuple[Beams, BeamGuidance]:
        width, again = beams.scores.shape[-1], np.zeros_like(beams.live)
        before, self._matchers = self._matchers, {}
        by_row: dict[int, Matcher] = {}
        for seat in np.flatnonzero(beams.live).tolist():
            place, number = divmod(seat, numbers.shape[1]), int(numbers.flat[seat])
            parents = before.get(number) or {0: self._constraint.start(self._texts.get(number))}
            lasts = beams.tokens[place][:, beams.length[place] - 1].tolist()
            own = {
                rank: Constraint.after(parents[int(beams.parents[place][rank])], lasts[rank])
                for rank in np.flatnonzero(beams.scores[place] > -np.inf).tolist()
            }
            again[place] = number not in before and None in own.values()
            self._matchers[number] = parents if again[place] else own
            by_row |= {seat * width + rank: m for rank, m in self._matchers[number].items()}
        masks = self._constraint.mask(by_row, beams.scores.size).reshape(*beams.scores.shape, -1)
        masks[~beams.live] = self._first_mask  # For whatever input takes the seat.
        return beams, BeamGuidance(masks, again)
