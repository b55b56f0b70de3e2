"""Another run's predictions, which the `draft` retriever finds exemplars for."""

import functools
import hashlib
import json
import logging
from collections.abc import Callable, Sequence

from compgen.benchmarks.benchmark import Benchmark
from compgen.data.examples import fingerprint
from compgen.errors import UserError
from compgen.records.folder import RunFolder

logger = logging.getLogger(__name__)


class Drafts:
    """What the run has predicted already is read from its folder, and the rest is decoded."""

    def __init__(self, path: str | None) -> None:
        if not path:
            raise UserError("The retriever draft needs a finished run: --gin.Icl.draft=DIR.")
        self._folder = RunFolder(path)
        self._results = self._folder.read_results()
        if self._results.get("oracle"):
            raise UserError(
                f"The run in {self._folder.path} saw gold targets through its oracle retriever, "
                "so its predictions can't be drafts."
            )
        step = (self._results.get("train") or {}).get("selected_step")
        run = json.dumps([self._folder.read_config()["identity"], step], sort_keys=True)
        self.fingerprint = hashlib.sha256(run.encode()).hexdigest()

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
            self._known.update(zip(new, self._predict(new), strict=True))
        return [self._known[text] for text in inputs]

    @functools.cached_property
    def _known(self) -> dict[str, str]:
        return {
            row["input"]: row["prediction"]
            for split in self._results["splits"]
            for row in self._folder.read_predictions(split)
        }

    @functools.cached_property
    def _predict(self) -> Callable[[Sequence[str]], list[str]]:
        # Imported late, since it loads in-context runs too.
        from compgen.experiments.parser import Parser, open_decoder

        return Parser(open_decoder(self._folder.path)).predict
