import numpy as np
import pytest
from scipy import stats

from compgen.metrics.intervals import estimate, wilson
from compgen.metrics.paired import difference
from compgen.metrics.slope import overlap_factor, slope

SIZES = [6e7, 2.2e8, 7.7e8, 3e9]


@pytest.mark.parametrize(("hits", "n"), [(0, 1), (0, 330), (218, 330), (330, 330), (1, 21000)])
def test_wilson_equals_scipys(hits, n):
    expected = stats.binomtest(hits, n).proportion_ci(method="wilson")
    assert wilson(hits, n) == pytest.approx([100 * expected.low, 100 * expected.high])


def test_graded_scores_get_students_interval():
    values = [0.2, 0.4, 0.5, 0.45, 0.3]
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert estimate("f1", values)["f1_ci"] == pytest.approx([100 * end for end in expected])


@pytest.mark.parametrize(("fixed", "broken"), [(12, 3), (3, 12), (5, 5), (1, 0)])
def test_mcnemar_equals_the_exact_binomial_test(fixed, broken):
    result = difference(
        [0] * fixed + [1] * broken + [1] * 50, [1] * fixed + [0] * broken + [1] * 50
    )
    assert result.p_value == pytest.approx(stats.binomtest(fixed, fixed + broken).pvalue)
    assert result.points == pytest.approx(100 * (fixed - broken) / (fixed + broken + 50))
    assert result.interval[0] < result.points < result.interval[1]


def test_equal_systems_do_not_differ_and_are_not_proved_equal():
    result = difference([1, 0] * 10, [1, 0] * 10)
    assert (result.points, result.p_value) == (0, 1)
    assert result.interval[0] < -5 < 5 < result.interval[1]


def test_graded_scores_get_the_paired_t_test():
    first, second = np.random.default_rng(0).uniform(size=(2, 40))
    result, expected = difference(first, second), stats.ttest_rel(second, first)
    assert result.p_value == pytest.approx(expected.pvalue)
    assert result.interval == pytest.approx([100 * end for end in expected.confidence_interval()])


def simulated(rng, gain, seeds, luck=0.0, n=330):
    """Examples differ in difficulty, and each run is lucky or not."""
    ease = rng.uniform(0.25, 0.55, n)
    chances = [ease + gain * np.log10(size / SIZES[0]) for size in SIZES]
    draws = [rng.uniform(size=(seeds, n)) < p + rng.normal(0, luck, (seeds, 1)) for p in chances]
    return [draw.astype(float) for draw in draws]


def test_the_slope_is_that_of_least_squares():
    part = simulated(np.random.default_rng(0), 0.1, 2)
    expected = stats.linregress(np.log10(SIZES), [100 * runs.mean() for runs in part])
    assert slope(SIZES, [part]).points == pytest.approx(expected.slope)


@pytest.mark.parametrize(("seeds", "luck", "most"), [(1, 0, 0.98), (3, 0.05, 0.995)])
def test_the_slopes_interval_covers_the_truth(seeds, luck, most):
    rng = np.random.default_rng(1)
    slopes = [slope(SIZES, [simulated(rng, 0.05, seeds, luck)]) for _ in range(1000)]
    assert 0.935 <= np.mean([s.low <= 5 <= s.high for s in slopes]) <= most
    assert slopes[0].covers_seeds is (seeds > 1)


def test_readings():
    rng = np.random.default_rng(2)
    readings = [slope(SIZES, [simulated(rng, gain, 2)]).direction for gain in (0.2, 0, -0.12)]
    assert readings == [1, 0, -1]


def test_three_examples_prove_nothing():
    assert slope([1e6, 1e7], [[np.zeros((1, 3)), np.ones((1, 3))]]).direction == 0


def test_one_size_has_no_slope():
    assert slope([1e6, 1e6], [[np.zeros((1, 9)), np.ones((1, 9))]]) is None


def test_the_same_examples_three_times_are_no_more_evidence():
    part, same = simulated(np.random.default_rng(3), 0.05, 1), [np.arange(330)] * 3
    once, thrice = slope(SIZES, [part]), slope(SIZES, [part] * 3, same)
    assert thrice.high - thrice.low == pytest.approx(once.high - once.low, rel=0.01)
    assert overlap_factor(
        [part[0][0]] * 3, [np.arange(330) + 330 * k for k in range(3)]
    ) == pytest.approx(1)
