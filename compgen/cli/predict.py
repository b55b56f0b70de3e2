"""Parse text with a run's model: a line in, a line out.

It decodes as the run did, unless a flag says otherwise.
"""

import argparse
import itertools
import json
import sys
from pathlib import Path
from typing import Any

from compgen.cli.run import add_decoding_arguments
from compgen.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="DIR", help="a run folder")
    add("file", nargs="?", default="-", help="an input a line; stdin by default")
    add_decoding_arguments(parser)
    add(
        "--n-best",
        type=int,
        metavar="N",
        help="print each line as a JSON list of up to N outputs and their log-probabilities",
    )


def main(args: argparse.Namespace) -> None:
    from compgen.data.text import read_lines
    from compgen.experiments.parser import open_decoder

    if args.file != "-" and (not Path(args.file).exists() or Path(args.file).is_dir()):
        raise UserError(f"There is no file {args.file}.")
    beam, count = args.beam, args.n_best
    if count is not None:
        beam = count if beam is None else beam
        if not 1 <= count <= beam or beam < 2:
            raise UserError("--n-best N needs N of 1 or more, and a --beam of at least N and 2.")
    decode = open_decoder(args.run, constrain=args.constrain, beam=beam, n_best=bool(count))
    lines = iter(read_lines(sys.stdin.buffer if args.file == "-" else Path(args.file)))
    # A person at a terminal is answered line by line; a file is decoded in batches.
    size = 1 if args.file == "-" and sys.stdin.isatty() else 512
    while batch := list(itertools.islice(lines, size)):
        rows = iter(decode([line for line in batch if line.strip()]))
        for line in batch:
            print(_show(next(rows) if line.strip() else {"prediction": "", "n_best": {}}, count))
        sys.stdout.flush()


def _show(row: dict[str, Any], count: int | None) -> str:
    if not count:
        return " ".join(row["prediction"].splitlines())
    best = [{"prediction": text, "log_probability": score} for text, score in row["n_best"].items()]
    return json.dumps(best[:count], ensure_ascii=False)
