"""What the training targets alone suggest, with no look at the input (Qiu et al., section 4.2)."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator

from compgen.forms.formalism import Formalism, TokenFormalism
from compgen.metrics.matching import tokens

# No token holds only whitespace, so these two clash with none.
_START, _END = " ", "\n"

Trigram = tuple[str, str, str]


def _trigrams(program: list[str]) -> Iterator[Trigram]:
    padded = [_START, _START, *program, _END]
    return zip(padded, padded[1:], padded[2:], strict=False)


class _AddOne(dict[Trigram, float]):
    """Trigram probabilities, each worked out when first asked for."""

    def __init__(self, counts: Counter[Trigram], vocabulary: int) -> None:
        self.counts, self.vocabulary = counts, vocabulary
        self.contexts: Counter[tuple[str, str]] = Counter()
        for trigram, count in counts.items():
            self.contexts[trigram[:2]] += count

    def __missing__(self, trigram: Trigram) -> float:
        self[trigram] = (self.counts[trigram] + 1) / (self.contexts[trigram[:2]] + self.vocabulary)
        return self[trigram]


class Prior:
    """The training targets as a set, a vocabulary and an add-one trigram model."""

    def __init__(self, targets: Iterable[str], formalism: Formalism) -> None:
        self._formalism, self._targets = formalism, list(targets)
        self._programs: set[str] = set()
        self._counts: Counter[Trigram] = Counter()
        n = 0
        for target in self._targets:
            program = tokens(target, formalism)
            self._programs.add(" ".join(program))
            self._counts.update(_trigrams(program))
            n += 1
        self._tokens = {trigram[2] for trigram in self._counts}
        self._probability = _AddOne(self._counts, len(self._tokens))
        self.mean_length = (self._counts.total() - n) / n

    def __contains__(self, program: list[str]) -> bool:
        return " ".join(program) in self._programs

    def unseen(self, text: str, program: list[str]) -> set[str]:
        """The symbols of a text, whose tokens are `program`, that no training target has."""
        if not self._has_plain_symbols:
            return self._formalism.symbols(text) - self._symbols
        return set(filter(self._formalism.is_symbol, set(program) - self._tokens))

    @functools.cached_property
    def _has_plain_symbols(self) -> bool:
        return type(self._formalism).symbols is TokenFormalism.symbols

    @functools.cached_property
    def _symbols(self) -> set[str]:
        return set[str]().union(*map(self._formalism.symbols, set(self._targets)))

    def likelihood(self, program: list[str]) -> float:
        """The mean probability of a token given the two before it. The end counts as a token."""
        return sum(map(self._probability.__getitem__, _trigrams(program))) / (len(program) + 1)

    def prefers(self, prediction: list[str], gold: list[str]) -> bool:
        """Whether, where the two first differ, training has the prediction's trigram more often."""
        for wrong, right in zip(_trigrams(prediction), _trigrams(gold), strict=False):
            if wrong != right:
                return self._counts[wrong] > self._counts[right]
        return False
