"""The augmenters, by the names that `--augment` takes."""

import logging
from collections.abc import Sequence

from compgen.augmenters import csl, swap
from compgen.augmenters.augmenter import Augmented, Augmenter, Sampling
from compgen.benchmarks.benchmark import Benchmark
from compgen.data.examples import Example
from compgen.errors import GaveUp, unknown

logger = logging.getLogger(__name__)


def auto(task: Benchmark, train: Sequence[Example], sampling: Sampling) -> Augmented:
    """Takes the first augmenter that the data suits, and says why. It may find none."""
    reasons = []
    found = Augmented([], {"by": None})
    for augmenter in (csl.augment, swap.augment):
        try:
            found = augmenter(task, train, sampling)
            break
        except GaveUp as error:
            reasons.append(str(error).partition("\n")[0])
    why = " ".join(reasons) or "Its rules describe the training pairs compactly."
    if by := found.report["by"]:
        logger.info("Augmenting by %s. %s", by, why)
    else:
        logger.warning("Nothing augments this task. %s", why)
    return found._replace(report={**found.report, "why": why})


AUGMENTERS: dict[str, Augmenter] = {"csl": csl.augment, "swap": swap.augment, "auto": auto}


def find(name: str) -> Augmenter:
    if name not in AUGMENTERS:
        raise unknown("augmenter", name, AUGMENTERS, f"Choose from {', '.join(AUGMENTERS)}.")
    return AUGMENTERS[name]
