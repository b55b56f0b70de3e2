from statistics import fmean

import pytest
from nltk.lm import Laplace

from compgen.forms.formalism import TokenFormalism
from compgen.metrics.prior import Prior

TARGETS = ["river , loc", "river , loc", "river , traverse", "lake"]
PRIOR = Prior(TARGETS, TokenFormalism())


@pytest.mark.parametrize("program", ["river , loc", "lake , traverse", "unheard of", ""])
def test_likelihood_equals_that_of_nltks_add_one_model(program):
    def trigrams(text):
        padded = ["<s>", "<s>", *text.split(), "</s>"]
        return [tuple(padded[i : i + 3]) for i in range(len(padded) - 2)]

    # NLTK's vocabulary also counts <s> and <UNK>, which never follow anything here.
    model = Laplace(3)
    model.fit(map(trigrams, TARGETS), ["<s>", "</s>", *" ".join(TARGETS).split()])
    model.vocab._len -= 2
    expected = fmean(model.score(word, (a, b)) for a, b, word in trigrams(program))
    assert PRIOR.likelihood(program.split()) == pytest.approx(expected)


def test_prefers_looks_at_the_first_difference():
    common, rare = ["river", ",", "loc"], ["river", ",", "traverse"]
    assert PRIOR.prefers(common, rare)
    assert not PRIOR.prefers(rare, common)
    assert not PRIOR.prefers(["river", "x"], ["river", "y"])
    assert PRIOR.prefers(["lake"], ["lake", ",", "loc"])  # Stopping early is a wrong trigram too.


def test_length_copies_and_unseen_symbols():
    assert PRIOR.mean_length == 2.5
    assert ["lake"] in PRIOR
    assert ["river"] not in PRIOR
    program = ["lake", "sea", '"a name"', "12"]
    assert PRIOR.unseen(" ".join(program), program) == {"sea"}
