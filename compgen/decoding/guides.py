"""Holding a search to a grammar. That needs the host, so the devices take one step at a time."""

import dataclasses
import itertools
from collections.abc import Mapping
from concurrent.futures import Future

import numpy as np

from compgen.decoding.beam import BeamGuidance, Moves
from compgen.decoding.constraint import Constraint
from compgen.decoding.greedy import Guidance, Outputs
from compgen.decoding.logits import FAILED
from compgen.decoding.states import Matcher, State

_AHEAD = 64  # Inputs whose grammars are compiled before they have a seat.
_ALIGNMENT = 64  # A CPU device then reads an array where it lies.


@dataclasses.dataclass
class _Checked:
    matcher: Matcher
    length: int = 1  # Of the tokens that it has taken, with the opening one.
    # A mask costs far more than a check. One that has been refused before is worth it.
    has_strayed: bool = False


class GreedyGuide:
    """Checks each new token. At one that is refused, the output goes back and is given a mask."""

    def __init__(self, constraint: Constraint, texts: Mapping[int, str | None]) -> None:
        """`texts` has every input, in the order of the queue."""
        self._constraint, self._firsts = constraint, _FirstStates(constraint, texts)
        self._checked: dict[int, _Checked] = {}  # By input, of those that have a seat.

    def __call__(self, numbers: np.ndarray, outputs: Outputs) -> tuple[Outputs, Guidance]:
        lengths, live = outputs.lengths.copy(), outputs.live.copy()
        before, self._checked, matchers = self._checked, {}, {}
        for seat in np.flatnonzero(numbers >= 0).tolist():
            place, number = divmod(seat, numbers.shape[1]), int(numbers.flat[seat])
            own = before.get(number) or _Checked(self._firsts.take(number).matcher.deep_copy())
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
    """Follows each hypothesis through the grammar's states, and gives it a mask for every step.

    The devices choose an input's seat, so its first step has the mask of the whole grammar. If its
    own part of the grammar refuses a token of that step, the beam starts again.
    """

    def __init__(self, constraint: Constraint, texts: Mapping[int, str | None]) -> None:
        self._constraint, self._firsts = constraint, _FirstStates(constraint, texts)
        self._whole = constraint.first_state().result()
        self._seated: dict[int, int] = {}  # By seat, the input that was last seen there.
        self._states: dict[int, State] = {}  # By row, of the live hypotheses.
        self._masks = _MaskRows()

    def __call__(self, numbers: np.ndarray, moves: Moves) -> tuple[Moves, BeamGuidance]:
        width, again = moves.tokens.shape[-1], np.zeros_like(moves.live)
        tokens = np.where(moves.live[..., None], moves.tokens, FAILED).reshape(-1, width)
        before, states = self._states, {}
        for seat in np.flatnonzero(moves.live).tolist():
            if self._seated.get(seat) != (number := int(numbers.flat[seat])):
                self._seated[seat] = number
                first = before[seat * width] = self._firsts.take(number)
                if not all(first.after(t) for t in tokens[seat].tolist() if t != FAILED):
                    again.flat[seat], tokens[seat], states[seat * width] = True, FAILED, first
        rows = np.flatnonzero(tokens != FAILED)
        parents = rows - rows % width + moves.parents.ravel()[rows]
        steps = zip(rows.tolist(), parents.tolist(), tokens.ravel()[rows].tolist(), strict=True)
        for row, parent, token in steps:
            state = before[parent].following.get(token) or before[parent].after(token)
            assert state, "The devices chose a token that its mask did not allow."
            states[row] = state
        self._constraint.fill(dict.fromkeys(s for s in states.values() if not s.mask))
        self._states = states
        # The whole grammar's mask is for whatever input takes a free seat.
        masks = self._masks([states.get(row, self._whole).mask for row in range(tokens.size)])
        return moves, BeamGuidance(masks.reshape(*moves.tokens.shape, -1), again)


class _MaskRows:
    """One array for every step's masks, in which only the rows that change are written."""

    def __init__(self) -> None:
        self._held: list[bytes] = []

    def __call__(self, masks: list[bytes]) -> np.ndarray:
        size = len(masks[0])
        if not self._held:
            spacious = np.empty(len(masks) * size + _ALIGNMENT, np.uint8)
            self._array = spacious[-spacious.ctypes.data % _ALIGNMENT :][: len(masks) * size]
            self._held = [b""] * len(masks)
        memory = self._array.data
        for start, mask, held in zip(range(0, len(memory), size), masks, self._held, strict=True):
            if mask is not held:
                memory[start : start + size] = mask
        self._held = masks
        return self._array.view(np.int32)


class _FirstStates:
    """Has the grammars of the next inputs compiled while the devices work on earlier ones."""

    def __init__(self, constraint: Constraint, texts: Mapping[int, str | None]) -> None:
        self._constraint, self._waiting = constraint, iter(texts.items())
        self._ready: dict[int, Future[State]] = {}
        self._start(_AHEAD)

    def take(self, number: int) -> State:
        self._start(1)
        while number not in self._ready:  # Several shards take more inputs at once.
            later, text = next(self._waiting)
            self._ready[later] = self._constraint.first_state(text)
        return self._ready.pop(number).result()

    def _start(self, count: int) -> None:
        for number, text in itertools.islice(self._waiting, count):
            self._ready[number] = self._constraint.first_state(text)
