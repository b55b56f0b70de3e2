"""A run folder: all that is known of a run once it has ended. docs/runs.md gives the formats."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from compgen.errors import UserError
from compgen.records import files

FORMAT = 1

_SCORED_CONFIG = {"settings": dict}
_CONFIG = _SCORED_CONFIG | {"execution": list, "identity": dict}
_RESULTS = {"task": str, "model": str, "method": str, "seed": int, "splits": dict}


class RunFolder:
    """Reads and writes the files of one run."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = files.locate(path)
        self.checkpoints = self.path / "checkpoints"
        self.metrics = self.path / "metrics.jsonl"
        # Pieces of an evaluation that is under way.
        self.partial = self.path / "partial"

    @property
    def started(self) -> bool:
        return (self.path / "config.json").exists()

    @property
    def complete(self) -> bool:
        """results.json is written last, so it vouches for the rest."""
        return (self.path / "results.json").exists()

    def read_config(self, *, any_system: bool = False) -> dict[str, Any]:
        """With `any_system`, also of a folder from `cgen score`, which has no settings."""
        if not self.started:
            raise UserError(f"{self.path} is not a run folder: it has no config.json.")
        path, cure = self.path / "config.json", "Put back a copy."
        record = files.read_record(path, FORMAT, _SCORED_CONFIG, cure)
        if any_system:
            return record
        if not record["settings"]:
            raise UserError(
                f"{self.path} holds another system's scored predictions, and no model. It is for "
                "`cgen report` and `cgen compare`."
            )
        return files.read_record(path, FORMAT, _CONFIG, cure)

    def write_config(self, record: Mapping[str, Any], gin_text: str) -> None:
        files.write_text(self.path / "config.gin", gin_text)
        files.write_json(self.path / "config.json", {"format": FORMAT, **record})

    def read_results(self) -> dict[str, Any]:
        if not self.complete:
            self.read_config(any_system=True)
            raise UserError(f"The run in {self.path} has not finished. Run its command again.")
        cure = "Delete it and repeat the run's command, which scores its checkpoint again."
        return files.read_record(self.path / "results.json", FORMAT, _RESULTS, cure)

    def write_results(self, results: Mapping[str, Any]) -> None:
        files.write_json(self.path / "results.json", {"format": FORMAT, **results})

    def read_predictions(self, split: str) -> list[dict[str, Any]]:
        path = self.path / "predictions" / f"{split}.jsonl"
        if not path.exists():
            raise UserError(f"The run in {self.path} has no predictions for the split {split!r}.")
        return files.read_jsonl(path)

    def write_predictions(self, split: str, rows: Iterable[Mapping[str, Any]]) -> None:
        files.write_jsonl(self.path / "predictions" / f"{split}.jsonl", rows)

    def read_metrics(self) -> list[dict[str, Any]]:
        """The training log, one row a logged step; empty if nothing was trained."""
        return files.read_jsonl(self.metrics, appended=True) if self.metrics.exists() else []

    def write_metrics(self, rows: Iterable[Mapping[str, Any]]) -> None:
        files.write_jsonl(self.metrics, rows)
