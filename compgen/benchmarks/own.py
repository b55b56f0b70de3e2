"""The user's own task: a folder with a file for each split, or a TFDS data set."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from typing import Any

from compgen.benchmarks.benchmark import SPLIT_ALIASES, Benchmark
from compgen.data.examples import Example
from compgen.data.layout import Layout
from compgen.data.reader import read_examples
from compgen.data.text import read_text
from compgen.data.tfds import Tfds
from compgen.errors import UserError, unknown
from compgen.forms import plugins
from compgen.forms.catalog import detect, named
from compgen.forms.sparql import Sparql

logger = logging.getLogger(__name__)

FORMAT = 1
TASK_FILE = "task.json"

_SUFFIXES = {".tsv", ".tab", ".csv", ".txt", ".json", ".jsonl", ".ndjson"}
_FIRST = ("train", "validation", "test")
NO_SPLITS = {"task", "readme", "license", "licence", "notes", "citation", "dataset_info"}
_METRICS = (
    "parsing",
    "conjuncts",
    "single_domain",
    "recursion_depth",
    "rouge",
    "squad",
    "accuracy",
    "right_cell",
)
_KEYS: dict[str, tuple[type, ...]] = {
    "format": (int,), "description": (str,), "formalism": (str,), "metrics": (list, tuple),
    "input": (str, int), "target": (str, int), "category": (str, int),
    "header": (bool,), "delimiter": (str,), "quoted": (bool,), "encoding": (str,),
    "tfds": (str,), "module": (str,), "splits": (list, tuple), "made_by": (dict,),
    "name": (str,),
}  # fmt: skip


def from_folder(folder: Path, name: str | None = None, **overrides: Any) -> Benchmark:
    """Named by its full path unless given a name, so that it never passes for a published task."""
    folder = folder.expanduser().resolve()
    if not folder.is_dir():
        raise UserError(f"There is no folder {folder}.")
    settings = read_settings(folder) | checked(overrides, "The task's settings")
    location = name or str(folder)
    name = name or settings.get("name") or location
    if "tfds" in settings:
        return replace(from_tfds(name, settings, folder), location=location)
    files = _split_files(folder)
    layout = layout_of(settings)
    found = make_benchmark(
        name,
        {"description": f"The files in {folder}"} | settings,
        folder,
        list(files),
        lambda split: read_examples(files[split], layout),
        lambda: {path.name: path for path in files.values()},
    )
    return replace(found, location=location)


def from_tfds(name: str, settings: Mapping[str, Any], folder: Path = Path()) -> Benchmark:
    """Converts the data set now, unless `splits` says which it has."""
    columns = [settings.get(role) for role in ("input", "target")]
    if not all(isinstance(column, str) for column in columns):
        raise UserError(f"{name}: name the TFDS fields that are the `input` and the `target`.")
    columns += [settings["category"]] if "category" in settings else []
    source = Tfds(settings["tfds"], tuple(map(str, columns)), settings.get("module", ""))
    splits = {SPLIT_ALIASES.get(s, s): s for s in settings.get("splits") or source.splits()}

    def read(split: str) -> list[Example]:
        examples = []
        for row, values in enumerate(source.rows(splits[split])):
            if not all(isinstance(value, str) for value in values) or not all(values[:2]):
                raise UserError(f"{source.name}, {split} row {row}: a field is empty or a list.")
            examples.append(Example(str(row), *values))
        return examples

    settings = {"description": f"TFDS's {source.name}", **settings}
    return make_benchmark(name, settings, folder, list(splits), read, source.files)


def read_settings(folder: Path) -> dict[str, Any]:
    path = folder / TASK_FILE
    if not path.is_file():
        return {}
    text = read_text(path)
    try:
        settings = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(settings, dict):
        raise UserError(f'{path} should hold one object, such as {{"formalism": "funql"}}.')
    if isinstance(version := settings.get("format"), int) and version > FORMAT:
        raise UserError(f"{path} has format {version}, from a newer compgen. Upgrade to read it.")
    return checked(settings, str(path))


def checked(settings: Mapping[str, Any], where: str) -> dict[str, Any]:
    """The settings that are not None, each of a known name and of its type."""
    settings = {key: value for key, value in settings.items() if value is not None}
    for key, value in settings.items():
        if key not in _KEYS:
            raise UserError(f"{where}: {unknown('key', key, _KEYS)}")
        items = value if isinstance(value, list | tuple) else ()
        if type(value) not in _KEYS[key] or not all(isinstance(item, str) for item in items):
            kinds = " or ".join(kind.__name__ for kind in _KEYS[key] if kind is not tuple)
            raise UserError(f"{where}: `{key}` must be of type {kinds}, not {value!r}.")
    for metric in settings.get("metrics", ()):
        if metric not in _METRICS:
            raise UserError(f"{where}: {unknown('metric', metric, _METRICS)}")
    if settings.get("delimiter") in ("tab", "\\t"):
        settings["delimiter"] = "\t"
    if len(delimiter := settings.get("delimiter", ",")) != 1 or delimiter in '"\r\n ':
        raise UserError(f"{where}: the `delimiter` is `tab` or one sign, not {delimiter!r}.")
    return settings


def layout_of(settings: Mapping[str, Any]) -> Layout:
    return Layout(**{field.name: settings.get(field.name) for field in fields(Layout)})


def _split_files(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        plain = Path(path.stem if path.suffix.lower() == ".gz" else path.name)
        word = plain.stem.lower()
        split = SPLIT_ALIASES.get(word, word if word in _FIRST else plain.stem)
        if path.is_dir() or path.name[0] in ".~" or word in NO_SPLITS:
            continue
        if plain.suffix.lower() not in _SUFFIXES and (plain.suffix or split not in _FIRST):
            if split in _FIRST:
                logger.warning("Not reading %s: only TSV, CSV and JSON files are splits.", path)
        elif files.setdefault(split, path) != path:
            raise UserError(f"{files[split]} and {path.name} are both the {split} split. Keep one.")
    if not files.keys() & set(_FIRST):
        raise UserError(
            f"{folder} has no train, validation or test file in TSV, CSV or JSON. "
            "`cgen split FILE --out DIR` makes them from one file."
        )
    return files


def make_benchmark(
    name: str,
    settings: Mapping[str, Any],
    folder: Path,
    splits: list[str],
    read: Callable[[str], Sequence[Example]],
    files: Callable[[], Mapping[str, Path]] = dict,
) -> Benchmark:
    splits = [s for s in _FIRST if s in splits] + [s for s in splits if s not in _FIRST]
    read = cache(read)
    form = named(settings["formalism"], folder) if "formalism" in settings else None
    implied = ["conjuncts"] if isinstance(form, Sparql) else []
    if "conjuncts" in settings.get("metrics", ()) and not implied:
        raise UserError(f"{name}: the metric `conjuncts` needs `sparql` as the `formalism`.")
    return Benchmark(
        name,
        settings["description"],
        dict.fromkeys(splits),
        read,
        form or (lambda: detect(example.target for example in read(splits[0]))),
        files,
        scored_splits=tuple(split for split in splits if split not in _FIRST[:2]),
        metrics=tuple(settings.get("metrics") or ["parsing", *implied]),
        formalism_location=plugins.absolute(settings.get("formalism", ""), folder),
    )
