"""Finds the user's files that a command needs: data, models, gin files and modules.

They keep their places relative to the working directory, so relative paths stay as they are.
Absolute ones, in the command and in gin files, are made relative.
"""

import ast
import codecs
import contextlib
import dataclasses
import itertools
import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from compgen.errors import UserError
from compgen.records.saved_run import OWN_TASK, SavedRun, to_json

log = logging.getLogger(__name__)

_NEVER = {".git", ".venv", ".env", "__pycache__"}
_STRING_OR_COMMENT = re.compile(
    r"""#[^\n]*|('''|\"\"\"|'|")(?:\\.|(?!\1)[^\\])*\1""",
    re.DOTALL,
)
_IMPORT = re.compile(r"^[ \t]*(?:import|from) +([\w.]+)(?: +import +(\w+))?", re.MULTILINE)
_BINDING = re.compile(r"\s*[\w./]+\s*=")


def absolute(path: str | Path) -> Path:
    """Without following links: the VM needs the file under the name that the user calls it by."""
    return Path(os.path.normpath(Path(os.path.expanduser(path)).absolute()))  # noqa: PTH111


def walk(path: Path, inside: tuple[Path, ...] = ()) -> Iterator[Path]:
    """A file, or the files under a folder, through links."""
    if path.is_file():
        yield path
    elif path.is_dir() and path.resolve() not in inside:
        for child in sorted(path.iterdir()):
            if child.name not in _NEVER:
                yield from walk(child, (*inside, path.resolve()))


def _exists(path: Path) -> bool:
    try:
        return path.is_file() or path.is_dir()
    except OSError:  # Too long to be a name, say.
        return False


class Shipment:
    """`words` is the command as the VM should get it. `out` travels separately."""

    def __init__(self, words: Sequence[str], out: Path | None = None) -> None:
        self.cwd = Path.cwd()
        self.paths: dict[Path, list[Path]] = {}  # What was named: its files.
        self.rewritten: dict[Path, bytes] = {}
        self._out = out
        self._read: set[Path] = set()
        entries = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        self._module_roots = [self.cwd, *map(absolute, entries)]
        self.python_path: list[Path] = []  # The roots in which a module was found.
        pairs = list(_flags(words[1:]))
        searched = [v.split(",") for flag, v in pairs if flag == "--gin_search_paths" and v]
        self._gin_roots = [self.cwd, *(absolute(path) for paths in searched for path in paths)]
        self.words = [words[0], *(self._word(flag, value) for flag, value in pairs)]

    def add(self, name: str) -> str:
        """Ships a path that must exist, and returns its name on the VM."""
        if not _exists(absolute(name)):
            raise UserError(f"{name} does not exist, so it can't be sent to the TPU.")
        self._ship(absolute(name))
        return self._renamed(name)

    def _word(self, flag: str | None, value: str | None) -> str:
        if value is None:
            return str(flag)
        if flag == "--gin_search_paths":
            value = ",".join(map(self._renamed, value.split(",")))
        elif flag == "--module_import":
            for name in value.split(","):
                self._module(name)
        elif flag in (None, "--task") and value and self._surrounds_us(absolute(value)):
            # A task is the files at the top of its folder, and here the rest may be anything.
            folder = absolute(value)
            self.paths[folder] = [p for p in folder.iterdir() if p.is_file() and p.name[0] != "."]
            value = self._renamed(value)
        elif flag and flag.startswith("--gin") and value.lstrip()[:1] in ("'", '"', "[", "(", "{"):
            value = self._gin_text(value, self.cwd)
        else:
            value = self._value(value, self.cwd)
        return value if flag is None else f"{flag}={value}"

    def _surrounds_us(self, path: Path) -> bool:
        return self.cwd.is_relative_to(path)

    def _renamed(self, name: str) -> str:
        if not name.startswith(("/", "~")):
            return name
        # With ./ in front, it can't be taken for a registered name or a flag.
        return os.path.join(".", os.path.relpath(absolute(name), self.cwd))  # noqa: PTH118

    def _value(self, text: str, beside: Path) -> str:
        """Ships what a string names, if anything, and returns the string for the VM."""
        if not text.strip() or "://" in text or "\0" in text:
            return text
        roots = [*self._gin_roots, beside] if text.endswith(".gin") else [self.cwd]
        found = [self._take(absolute(root / _home(text))) for root in roots]
        if "/" not in text:  # The name of a model, method or task brings in its gin file.
            for root, kind in itertools.product(self._gin_roots, ("models", "methods", "tasks")):
                self._take(root / kind / f"{text}.gin")
        if any(found):
            return self._renamed(text)
        if plug_in := re.fullmatch(r"(.+\.py|[\w.]+)(:[\w.]+)", text):
            self._module(plug_in[1])
            return self._value(plug_in[1], beside) + plug_in[2]
        if text.startswith(("import ", "include ")):
            return self._gin_text(text, beside)
        if _BINDING.match(text):  # A sweep keeps bindings and conditions in strings.
            if "'" in text or '"' in text:
                return self._gin_text(text, beside)
            return re.sub(r"(?<=[=, ])[^=, ]+", lambda word: self._value(word[0], beside), text)
        return text

    def _take(self, path: Path) -> bool:
        if not _exists(path) or self._surrounds_us(path) or path == self._out:
            return False
        self._ship(path)
        return True

    def _ship(self, path: Path) -> None:
        if path in self.paths:
            return
        self.paths[path] = list(walk(path))
        if path.is_file() and path.suffix == ".gin":
            raw = path.read_bytes()
            is_wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            text = raw.decode("utf-16" if is_wide else "utf-8-sig", "surrogateescape")
            if (changed := self._gin_text(text, path.parent)) != text:
                self.rewritten[path] = changed.encode(errors="surrogateescape")
        elif path.is_file() and path.suffix == ".py":
            self._python(path)
        elif (path / "config.gin").exists() and (path / "config.json").exists():
            self._run_folder(path)

    def _run_folder(self, path: Path) -> None:
        """A run that is used as a model leads on to its task, and to the model under its prompt."""
        record = SavedRun(path).read_config()
        for module in record.imports:
            self._module(module)
        task = record.task if record.task == OWN_TASK else self._value(record.task, path)
        model, settings = record.model, {name: dict(x) for name, x in record.settings.items()}
        if settings["Run"]["method"] != "finetune":
            model = dataclasses.replace(model, base=self._value(model.base, path))
            tokenizer = settings["Model"]["tokenizer"]
            settings["Model"]["tokenizer"] = tokenizer and self._value(tokenizer, path)
        paths = {name: self._value(value, path) for name, value in model.paths.items()}
        model = dataclasses.replace(model, paths=paths)
        moved = dataclasses.replace(record, task=task, model=model, settings=settings)
        self.rewritten[path / "config.json"] = to_json(moved).encode()

    def _gin_text(self, text: str, beside: Path) -> str:
        def replace(token: re.Match[str]) -> str:
            try:
                value = ast.literal_eval(token[0])
            except (SyntaxError, ValueError):  # A comment, or a mistake that gin will report.
                return token[0]
            renamed = self._value(value, beside)
            return token[0] if renamed == value else repr(renamed)

        for module, member in _IMPORT.findall(text):
            self._module(f"{module}.{member}" if member else module)
        return _STRING_OR_COMMENT.sub(replace, text)

    def _module(self, name: str) -> None:
        """Ships a module of the user's own, or the whole package that it is in."""
        parts = name.split(".")
        if parts[0] == "compgen" or not all(part.isidentifier() for part in parts):
            return
        for root in self._module_roots:
            for depth in range(1, len(parts) + 1):
                path = root.joinpath(*parts[:depth])
                found = path if (path / "__init__.py").is_file() else path.with_suffix(".py")
                if found.exists():
                    self.python_path += [root] * (root not in self.python_path)
                    self._ship(found)
                    for file in self.paths[found]:
                        if file.suffix == ".py":
                            self._python(file)
                    return

    def _python(self, path: Path) -> None:
        """Ships a module's local imports, and what its string constants name."""
        if path in self._read:
            return
        self._read.add(path)
        nodes: list[ast.AST] = []
        with contextlib.suppress(SyntaxError, ValueError):  # Importing it will report them.
            nodes = list(ast.walk(ast.parse(path.read_bytes())))
        for node in nodes:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    self._module(alias.name)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                for alias in node.names:
                    self._module(f"{node.module}.{alias.name}".removesuffix(".*"))
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                self._constant(node.value, path)

    def _constant(self, text: str, module: Path) -> None:
        if not text.strip(" ./~") or "\0" in text:
            return
        if not text.startswith(("/", "~")):
            self._take(absolute(self.cwd / text))
            self._take(absolute(module.parent / text))
        elif _exists(absolute(text)):
            log.warning("%s names %s, which the TPU won't have. Use a relative path.", module, text)


def _home(text: str) -> str | Path:
    return absolute(text) if text.startswith("~") else text


def _flags(words: Sequence[str]) -> Iterator[tuple[str | None, str | None]]:
    """(flag, value) pairs. Flags are spelled `--flag=value`, as `cgen launch` arranges."""
    for word in words:
        flag, equals, value = word.partition("=")
        if not word.startswith("--"):
            yield None, word
        else:
            yield flag, value if equals else None
