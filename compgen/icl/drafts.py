"""Another run's predictions, which the `draft` retriever finds exemplars for."""

import functools
import logging
import os
from collections.abc import Callable, Sequence
from typing import Any

from compgen.benchmarks.benchmark import Benchmark
from compgen.data.examples import fingerprint
from compgen.errors import UserError
from compgen.records.saved_run import SavedRun

logger = logging.getLogger(__name__)


class Drafts:
    """What the run has predicted already is read from its folder, and the rest is decoded."""

    def __init__(self, path: str | None, load_parser: Callable[[os.PathLike[str]], Any]) -> None:
        if not path:
            raise UserError("The retriever draft needs a finished run: --gin.Icl.draft=DIR.")
        self._folder = SavedRun(path)
        self._parser = functools.cache(lambda: load_parser(self._folder.path))
        self._results = self._folder.read_results()
        if self._results.get("oracle"):
            raise UserError(
                f"The run in {self._folder.path} saw gold targets through its oracle retriever, "
                "so its predictions can't be drafts."
            )
        step = (self._results.get("train") or {}).get("selected_step")
        self.fingerprint = self._folder.read_config().fingerprint(step)

    def check(self, benchmark: Benchmark) -> None:
        """The splits of one corpus overlap, so a run on another may have learnt this test set."""
        trained_on = self._results["provenance"].get("train_data")
        if self._results["task"] != benchmark.name and trained_on != fingerprint(
            benchmark.examples("train")
        ):
            logger.warning(
                "The drafts come from a run on %s, not %s. If it trained on inputs that are "
                "scored here, it leaks their targets.",
                *(self._results["task"], benchmark.name),
            )

    def __call__(self, inputs: Sequence[str]) -> list[str]:
        if new := [text for text in dict.fromkeys(inputs) if text not in self._known]:
            self._known.update(zip(new, self._parser().predict(new), strict=True))
        return [self._known[text] for text in inputs]

    @functools.cached_property
    def _known(self) -> dict[str, str]:
        return {
            row["input"]: row["prediction"]
            for split in self._results["splits"]
            for row in self._folder.read_predictions(split)
        }
