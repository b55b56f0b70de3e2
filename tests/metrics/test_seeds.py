import numpy as np
import pytest
from scipy import special, stats

from compgen.metrics import seeds


def trained(generator, skill, hardness, count, spread):
    """Right or wrong, for each seed and example. Its true mean is `expected(skill, ...)`."""
    luck = generator.normal(0, spread, (count, 1))
    return skill + luck - hardness + generator.normal(0, 0.5, (count, len(hardness))) > 0


def expected(skill, spread):
    return 100 * special.ndtr(skill / np.sqrt(1 + 0.25 + spread**2))


def coverage(kind, count, spread, group, trials=600):
    generator, covered = np.random.default_rng(0), 0
    groups = [number // group for number in range(200)]
    for _ in range(trials):
        first, second = (generator.normal(0, 1, 200)[groups] for _ in range(2))
        scores = [
            trained(generator, skill, hardness, count, spread)
            for skill, hardness in ((0.3, first), (0.7, first if kind == "paired" else second))
        ]
        found = getattr(seeds, kind)(*scores, groups if kind == "paired" else (groups, groups))
        low, high = found.interval
        covered += low <= expected(0.7, spread) - expected(0.3, spread) <= high
        assert (found.p_value < 0.05) == (low > 0 or high < 0)
    return 100 * covered / trials


@pytest.mark.parametrize("kind", ["paired", "unpaired"])
@pytest.mark.parametrize(
    ("count", "spread", "group"), [(2, 0.15, 1), (3, 0.0, 1), (3, 0.15, 5), (5, 0.4, 1)]
)
def test_intervals_cover_the_truth_about_95_times_in_100(kind, count, spread, group):
    # Two standard errors of the simulation are 1.8 points.
    assert 93.2 <= coverage(kind, count, spread, group) <= 99


def test_with_no_doubt_about_examples_it_is_students_test_of_the_seeds():
    first, second = [0.50, 0.56, 0.61], [0.66, 0.72, 0.69]
    found = seeds.paired(*(np.repeat(np.array(x)[:, None], 10**5, 1) for x in (first, second)))
    theirs = stats.ttest_ind(second, first)
    assert found.p_value == pytest.approx(theirs.pvalue, rel=1e-3)
    assert found.interval == pytest.approx(100 * np.array(theirs.confidence_interval()), rel=1e-3)


def test_examples_that_all_agree_still_leave_doubt():
    low, high = seeds.unpaired(np.ones((3, 20)), np.ones((3, 20))).interval
    assert low < -10 < 10 < high
