"""The training log, as metrics.jsonl and for TensorBoard."""

import io
import time
from pathlib import Path
from typing import Any

from compgen.records import files
from compgen.records.folder import RunFolder

_FLUSH_SECONDS = 10


class TrainingLog:
    def __init__(self, folder: RunFolder, resumed_step: int) -> None:
        """Rows past `resumed_step` came from steps that were lost, and will be written again."""
        self._folder = folder
        self._rows = [row for row in folder.read_metrics() if row["step"] <= resumed_step]
        self._events = folder.path / "tensorboard" / "events.out.tfevents.0.compgen"
        self._encoded = b""
        self._flushed_rows = 0
        self._flushed_at = time.monotonic()

    def add(self, row: dict[str, Any]) -> None:
        self._rows.append({**row, "time": round(time.time(), 3)})
        if time.monotonic() - self._flushed_at > _FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        self._folder.write_metrics(self._rows)
        new = _encode(self._rows[self._flushed_rows :], header=not self._encoded)
        if files.is_remote(self._events):
            self._events.write_bytes(self._encoded + new)
        else:  # In place, because TensorBoard keeps the file open.
            self._events.parent.mkdir(exist_ok=True)
            with Path(self._events).open("ab" if self._encoded else "wb") as file:
                file.write(new)
        self._encoded += new
        self._flushed_rows, self._flushed_at = len(self._rows), time.monotonic()


def _encode(rows: list[dict[str, Any]], *, header: bool) -> bytes:
    # TensorBoard's own file writer would import TensorFlow.
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    events = [Event(wall_time=time.time(), file_version="brain.Event:2")] * header
    for row in rows:
        events.append(Event(wall_time=row["time"], step=row["step"]))
        for name in row.keys() - {"step", "time"}:
            events[-1].summary.value.add(tag=name, simple_value=row[name])
    buffer = io.BytesIO()
    writer = RecordWriter(buffer)
    for event in events:
        writer.write(event.SerializeToString())
    return buffer.getvalue()
