"""The augmenters, by the names that `--augment` takes."""

import itertools
import logging
from collections.abc import Sequence

from compgen.augmenters import csl, swap
from compgen.augmenters.augmenter import Augmented, Augmenter, Sampling
from compgen.benchmarks.benchmark import Benchmark
from compgen.data.examples import Example
from compgen.errors import GaveUp, unknown

logger = logging.getLogger(__name__)


def auto(task: Benchmark, train: Sequence[Example], sampling: Sampling) -> Augmented:
    """Shares the samples among the augmenters that the data suits, and says why. It may find none.

    They complement each other: CSL's samples are fluent, and swapped ones are more varied.
    """
    found, reasons = list[Augmented](), []
    try:
        csl.check_promise(task, train, sampling.csl)
        found.append(csl.augment(task, train, sampling._replace(samples=-(-sampling.samples // 2))))
    except GaveUp as error:
        reasons.append(str(error).partition("\n")[0])
    has_csl, left = bool(found), sampling.samples - sum(len(each.samples) for each in found)
    try:
        found.append(swap.augment(task, train, sampling, max(left, 1)))
        left -= len(found[-1].samples)
    except GaveUp as error:
        reasons.append(str(error).partition("\n")[0])
    if has_csl and left > 0:  # Swapping had few to give, and leaves the rest of its share.
        more = sampling._replace(samples=len(found[0].samples) + left)
        found[0] = csl.augment(task, train, more)
    by = "+".join(each.report["by"] for each in found) or None
    why = " ".join(reasons) or "The data suits both."
    if by:
        logger.info("Augmenting by %s. %s", by, why)
    else:
        logger.warning("Nothing augments this task. %s", why)
    turns = itertools.zip_longest(*(each.samples for each in found))
    samples = [sample for turn in turns for sample in turn if sample][: sampling.samples]
    report = {key: value for each in found for key, value in each.report.items()}
    files = {name: text for each in found for name, text in each.files.items()}
    return Augmented(samples, {**report, "by": by, "why": why}, files)


AUGMENTERS: dict[str, Augmenter] = {"csl": csl.augment, "swap": swap.augment, "auto": auto}


def find(name: str) -> Augmenter:
    if name not in AUGMENTERS:
        raise unknown("augmenter", name, AUGMENTERS, f"Choose from {', '.join(AUGMENTERS)}.")
    return AUGMENTERS[name]
