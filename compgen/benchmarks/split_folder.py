"""What `cgen split` and `cgen augment` read, and the task folder that they write."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from compgen.benchmarks import own, registry
from compgen.benchmarks.benchmark import Benchmark
from compgen.data.examples import Example
from compgen.data.folders import drafting
from compgen.data.reader import read_examples
from compgen.data.sources import sha256
from compgen.errors import UserError
from compgen.forms.catalog import FORMALISMS, detect, named
from compgen.forms.formalism import Formalism

logger = logging.getLogger(__name__)

_ROLES = ("input", "target", "category")


@dataclass(frozen=True)
class Pool:
    """The examples to divide, and what the new task should remember of them."""

    examples: Sequence[Example]
    formalism: Formalism
    settings: dict[str, Any]  # for its task.json
    checksums: dict[str, str]
    folder: Path  # where the path of a plug-in formalism starts


def read_pool(source: str, choices: Mapping[str, Any]) -> Pool:
    """A file's rows, or a task's train, validation and test rows together."""
    choices = own.checked(choices, "cgen split")
    path = Path(os.path.expanduser(source))  # noqa: PTH111, as Path's raises for `~nobody`
    form = named(choices["formalism"]) if "formalism" in choices else None
    if source not in registry.names() and not path.is_dir() and (path.exists() or path.suffix):
        if path.exists() and not path.is_file():
            raise UserError(f"{source} is a pipe or a device. Save its rows to a file first.")
        examples = read_examples(path, own.layout_of(choices))
        form = form or detect(example.target for example in examples)
        settings = {"formalism": form.name} | {
            key: value for key, value in choices.items() if key in ("formalism", *_ROLES)
        }
        return Pool(examples, form, settings, {path.name: sha256(path)}, Path())

    reading = {key: value for key, value in choices.items() if key != "formalism"}
    task = registry.find(source)
    if source in registry.names() and reading:
        raise UserError(f"--{next(iter(reading))} describes a file, and {source} is a task.")
    remembered = {} if source in registry.names() else own.read_settings(path)
    task = own.from_folder(path, **reading) if reading else task
    splits = [split for split in task.splits if split in ("train", "validation", "test")]
    logger.info("Pooling the splits %s of %s.", ", ".join(splits), task.name)
    examples = [example for split in splits for example in task.examples(split)]
    if len({example.id for example in examples}) < len(examples):
        examples = [replace(e, id=f"{s}-{e.id}") for s in splits for e in task.examples(s)]
    name = choices.get("formalism") or remembered.get("formalism") or task.formalism.name
    settings = {"formalism": name} | ({} if form else {"metrics": list(task.metrics)})
    return Pool(
        examples, form or task.formalism, settings, task.checksums(), Path() if form else path
    )


def whole_task(source: str) -> tuple[Benchmark, Pool]:
    """A task, and what a copy of it should remember. The pool has no examples."""
    task = registry.find(source)
    folder = Path() if source in registry.names() else Path(source).expanduser()
    remembered = {} if source in registry.names() else own.read_settings(folder)
    name = remembered.get("formalism") or task.formalism.name
    settings = {"formalism": name, "metrics": list(task.metrics)}
    return task, Pool((), task.formalism, settings, task.checksums(), folder)


def write_task(
    out: Path,
    splits: Mapping[str, Sequence[Example]],
    pool: Pool,
    made_by: Mapping[str, Any],
    beside: Mapping[str, bytes] | None = None,
) -> None:
    """Replaces nothing: files that are already in `out` must be just what would be written."""
    settings = {key: value for key, value in pool.settings.items() if key not in _ROLES}
    # The rows keep the user's column names, so that a further file of theirs fits beside them.
    columns = {
        role: pool.settings[role] for role in _ROLES if isinstance(pool.settings.get(role), str)
    }
    keys = {key: columns.get(key, key) for key in ("id", *_ROLES, "alternatives")}
    if len({key.casefold() for key in keys.values()}) < len(keys):
        columns, keys = {}, {key: key for key in keys}

    files = dict(beside or {})
    if settings["formalism"] not in FORMALISMS:
        where, _, attribute = settings["formalism"].rpartition(":")
        if where.endswith(".py"):  # A copy, so that the folder can move to another machine.
            files["formalism.py"] = (pool.folder / where).read_bytes()
            settings["formalism"] = f"formalism.py:{attribute}"
    record = {"format": own.FORMAT, **settings, **columns}
    record["made_by"] = {**made_by, "source": pool.checksums}
    files[own.TASK_FILE] = (json.dumps(record, indent=2) + "\n").encode()
    for name in reversed(list(splits)):  # Train goes last, so that half a folder trains nothing.
        rows = (
            {
                key: value
                for field, key in keys.items()
                if (value := getattr(e, field)) or field in columns
            }
            for e in splits[name]
        )
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        files[f"{name}.jsonl"] = "".join(lines).encode()

    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Give a new folder as --out.")
    for path in sorted(out.glob("[!.]*")):
        if not path.is_file() or path.name not in files or path.read_bytes() != files[path.name]:
            raise UserError(f"{out} already holds another {path.name}. Give a new folder as --out.")
    for name, content in files.items():
        with drafting(out / name) as draft:
            draft.write_bytes(content)
