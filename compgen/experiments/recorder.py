"""A run's dealings with its folder: what is there already, and what is written first and last."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any, Literal

from compgen.data.examples import fingerprint
from compgen.errors import UserError
from compgen.experiments import grammars, identity
from compgen.experiments.config import configure
from compgen.experiments.config.settings import Config
from compgen.experiments.config.values import as_json
from compgen.experiments.task_data import TaskData
from compgen.forms.grammars import notation
from compgen.records import files
from compgen.records.folder import RunFolder
from compgen.training.checkpoints import Checkpoints

logger = logging.getLogger(__name__)

Status = Literal["new", "unfinished", "complete"]


@dataclasses.dataclass(frozen=True)
class Recorder:
    config: Config
    data: TaskData
    folder: RunFolder
    record: Mapping[str, Any]  # config.json, as far as it is known before any work

    @classmethod
    def of(
        cls,
        config: Config,
        data: TaskData,
        *,
        steps: int,
        essence: Mapping[str, Any],
        model: Mapping[str, Any],
    ) -> "Recorder":
        """`essence` is the run's identity, and `model` says how to find its model again."""
        settings = as_json(config.settings())
        record = {
            "settings": settings,
            "at_default": [
                name
                for name, value in identity.flatten(settings).items()
                if value == identity.defaults()[name]
            ],
            "imports": list(config.imports),
            "task": data.name,
            "execution": identity.execution_settings(config),
            "steps": steps,
            "identity": essence,
            "scored": {split.name: fingerprint(split.examples) for split in data.scored},
            "model": model,
        }
        return cls(config, data, RunFolder(config.run.out), record)

    def status(self) -> Status:
        identity.check(self.folder, self.record)
        if not self.folder.started:
            return "new"
        stored, steps = self.folder.read_config(), self.record["steps"]
        progress = Checkpoints(self.folder.checkpoints).last()
        if progress and progress.step > steps:
            raise UserError(
                f"The run in {self.folder.path} is already at step {progress.step}, past "
                f"{steps}. Ask for at least that many, or choose another --out."
            )
        if not self.folder.complete:
            return "unfinished"
        old = identity.defaults() | identity.flatten(stored["settings"])
        if all(stored[key] == self.record[key] for key in ("steps", "scored")) and all(
            old[f"Evaluation.{key}"] == new
            for key, new in self.record["settings"]["Evaluation"].items()
        ):
            return "complete"
        if steps and not progress:
            raise UserError(
                f"The weights of {self.folder.path} were deleted, so it can't be trained or "
                "scored further. Choose another --out."
            )
        return "unfinished"

    def note_new_places(self) -> None:
        """A run that keeps only what it tuned must know where its base model has moved."""
        stored = self.folder.read_config()
        if stored["model"] != self.record["model"]:
            self.folder.write_config({**stored, **self.record}, configure.to_gin(self.config))

    def begin(self, more: Mapping[str, Any]) -> None:
        """`more` is the rest of config.json."""
        folder = self.folder
        if folder.complete:
            logger.info("%s is complete with other steps or splits, and goes on.", folder.path)
        for name in ("results.json", "report.html"):
            (folder.path / name).unlink(missing_ok=True)
        if grammar := self.data.grammar:
            grammars.warn_if_narrow(grammar, self.data.parts[0].benchmark)
            files.write_text(folder.path / grammars.FILE, notation.write(grammar))
        folder.write_config({**self.record, **more}, configure.to_gin(self.config))

    def finish(self, found: Mapping[str, Any]) -> None:
        from compgen.report.page import write_report

        folder = self.folder
        write_report([folder.path], folder.path / "report.html", results={"format": 1, **found})
        folder.write_results(found)
        folder.partial.rmtree(missing_ok=True)
