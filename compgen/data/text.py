"""Bytes to lines of text. Every reader of a text file starts here."""

import gzip
import io
import json
import logging
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from compgen.errors import UserError

logger = logging.getLogger(__name__)

# The longest rows of the benchmarks, news articles, have about 11,000 characters.
LONGEST_ROW = 1_000_000

Origin = str | os.PathLike[str] | BinaryIO

_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Excel workbook. Unpack it, or name it .xlsx",
    b"\xd0\xcf\x11\xe0": "an old Excel workbook. Save it as .xlsx",
    b"PAR1\x15": "a Parquet file. Name it .parquet",
    b"\xfd7zXZ\x00": "compressed with xz. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip",
    b"version https://git-lfs": "a Git LFS pointer. Fetch the file with `git lfs pull`",
}


def read_lines(
    origin: Origin, encoding: str | None = None, longest: int = LONGEST_ROW
) -> Iterator[str]:
    """The lines of a file or a binary stream, without their ends, each as soon as it arrives.

    It may be gzipped, and in UTF-8, UTF-16 or UTF-32. Other bytes are read as Windows-1252, which
    is how Excel saves CSV, with a warning. A blank line is a line.
    """
    name, first = _name(origin), dict[bool, int]()  # The first line in UTF-8, and the first not.
    with open_text(origin, encoding) as text:
        for number, line in enumerate(iter(lambda: text.readline(longest + 1), ""), 1):
            if len(line := line.removesuffix("\n")) > longest:
                raise too_long(name, number)
            line = line.lstrip("\ufeff")  # Joining files leaves their marks at the starts of lines.
            if "\0" in line:
                raise UserError(f"{name}, line {number}: a NUL character. Is this a text file?")
            if not line.isascii():
                first.setdefault(is_valid := is_unicode(line), number)
                line = line if is_valid else _as_windows(line, name, number)
                if len(first) == 2:
                    raise UserError(
                        f"{name} mixes encodings: line {first[True]} is UTF-8 and line "
                        f"{first[False]} is not. Save it as UTF-8."
                    )
                if first.get(False) == number:
                    said = "%s is not UTF-8, so it is read as Windows-1252. Line %d: %.80s"
                    logger.warning(said, name, number, line)
            yield line


def read_text(path: Path, encoding: str | None = None) -> str:
    """A whole file, for formats in which one line may hold many rows."""
    with open_text(path, encoding) as text:
        content = text.read().lstrip("\ufeff")
    if is_unicode(content):
        return content
    return "\n".join(read_lines(path, encoding, len(content))) + "\n" * content.endswith("\n")


@contextmanager
def open_text(origin: Origin, encoding: str | None = None) -> Iterator[io.TextIOWrapper]:
    """Decompressed and decoded text. Bytes that are not UTF-8 come as lone surrogates."""
    name = _name(origin)
    with open_bytes(origin) as stream:
        start = stream.peek(64)[:64]
        for magic, what in _NOT_TEXT.items():
            if start.startswith(magic):
                raise UserError(f"{name} is {what}.")
        chosen = encoding or json.detect_encoding(start).removesuffix("-sig")
        errors = "strict" if encoding or chosen != "utf-8" else "surrogateescape"
        try:
            text = io.TextIOWrapper(stream, chosen, errors)
        except (LookupError, ValueError):
            raise UserError(f"Unknown encoding {encoding!r}.") from None
        try:
            yield text
        except UnicodeError as error:
            raise UserError(f"{name} is not valid {chosen}: {error}. Save it as UTF-8.") from None
        finally:
            if not stream.closed:
                text.detach()  # The stream may be the caller's.


@contextmanager
def open_bytes(origin: Origin) -> Iterator[io.BufferedReader]:
    """The bytes, decompressed if they start as gzip does, whatever the file is called."""
    name = _name(origin)
    if isinstance(origin, str | os.PathLike):
        try:
            raw = Path(origin).expanduser().open("rb")
        except OSError as error:
            raise UserError(f"Cannot read {name}: {error.strerror}.") from None
    elif hasattr(origin, "peek"):
        raw = cast(io.BufferedReader, origin)
    else:
        raw = io.BufferedReader(io.BytesIO(origin.read()))
    try:
        zipped = raw.peek(2)[:2] == b"\x1f\x8b"
        yield io.BufferedReader(gzip.GzipFile(fileobj=raw), 1 << 16) if zipped else raw
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"{name} is a damaged gzip file: {error}.") from None
    finally:
        if raw is not cast(object, origin):
            raw.close()


def too_long(name: object, line: int) -> UserError:
    return UserError(f"{name}, line {line}: a row may have {LONGEST_ROW:,} characters at most.")


def is_unicode(text: str) -> bool:
    """False if the text holds a lone surrogate, which no encoding can write."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def _name(origin: Origin) -> str:
    if isinstance(origin, str | os.PathLike):
        return os.fspath(origin)
    return str(getattr(origin, "name", "the input"))


def _as_windows(line: str, name: str, number: int) -> str:
    try:
        # A line with some valid UTF-8 in it is damaged UTF-8, or another script altogether.
        if not any(char > "\x7f" and is_unicode(char) for char in line):
            return line.encode("utf-8", "surrogateescape").decode("cp1252")
    except UnicodeDecodeError:
        pass
    raise UserError(f"{name}, line {number}: neither UTF-8 nor Windows-1252. Save it as UTF-8.")
