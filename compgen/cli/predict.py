"""Parse text with a run's model: a line in, a line out."""

import argparse
import itertools
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="DIR", help="a run folder")
    parser.add_argument("file", nargs="?", default="-", help="an input a line; stdin by default")


def main(args: argparse.Namespace) -> None:
    from compgen.data.text import read_lines
    from compgen.errors import UserError
    from compgen.experiments.parser import load

    if args.file != "-" and (not Path(args.file).exists() or Path(args.file).is_dir()):
        raise UserError(f"There is no file {args.file}.")
    parser = load(args.run)
    lines = iter(read_lines(sys.stdin.buffer if args.file == "-" else Path(args.file)))
    # A person at a terminal is answered line by line; a file is decoded in batches.
    size = 1 if args.file == "-" and sys.stdin.isatty() else 512
    while batch := list(itertools.islice(lines, size)):
        outputs = iter(parser.predict([line for line in batch if line.strip()]))
        for line in batch:
            print(" ".join(next(outputs).splitlines()) if line.strip() else "")
        sys.stdout.flush()
