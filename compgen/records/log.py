"""The training log, as metrics.jsonl, for TensorBoard and for trackers. A thread appends to all."""

import concurrent.futures
import io
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from etils import epath

from compgen.records import files
from compgen.records.saved_run import SavedRun

_FLUSH_SECONDS = 10


class TrainingLog:
    def __init__(
        self,
        folder: SavedRun,
        keep: Callable[[dict[str, Any]], bool],
        track: Callable[[list[dict[str, Any]]], None] = lambda rows: None,
    ) -> None:
        """`keep` refuses the old rows that came from work that was lost, and is done again."""
        self._folder, self._track = folder, track
        self.earlier = [row for row in folder.read_metrics() if keep(row)]
        self._unwritten: list[dict[str, Any]] = []
        self._events = folder.path / "tensorboard" / "events.out.tfevents.0.compgen"
        self._begun = False
        self._thread = concurrent.futures.ThreadPoolExecutor(1, "log")
        self._writing = self._thread.submit(lambda: None)
        self._flushed_at = time.monotonic()

    def add(self, row: dict[str, Any]) -> None:
        self._unwritten.append({**row, "time": round(time.time(), 3)})
        if time.monotonic() - self._flushed_at > _FLUSH_SECONDS and self._writing.done():
            self._start_writing()

    def flush(self) -> None:
        """Returns when every row is in the files."""
        self._start_writing()
        self._writing.result()

    def _start_writing(self) -> None:
        self._writing.result()  # Raises its error, if it had one.
        self._writing = self._thread.submit(self._write, self._unwritten)
        self._unwritten, self._flushed_at = [], time.monotonic()

    def _write(self, rows: list[dict[str, Any]]) -> None:
        if self._begun:
            lines = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
            _append(self._folder.metrics, lines.encode("utf-8", "backslashreplace"))
            _append(self._events, _encode(rows, header=False))
        else:
            self._folder.write_metrics(self.earlier + rows)
            if not files.is_remote(self._events):
                self._events.parent.mkdir(exist_ok=True)
            # In place, because TensorBoard keeps the file open.
            self._events.write_bytes(_encode(self.earlier + rows, header=True))
            self._begun = True
        self._track(rows)


def _append(path: epath.Path, content: bytes) -> None:
    if files.is_remote(path):  # An object can only be replaced.
        path.write_bytes(path.read_bytes() + content)
    else:
        with Path(path).open("ab") as file:
            file.write(content)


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
