"""Print a split: input, target and category (if it has any), with tabs between."""

import argparse
import logging

from compgen.cli import gin_flags

logger = logging.getLogger(__name__)

_BREAKS = str.maketrans({"\t": "\\t", "\n": "\\n", "\r": "\\r"})


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help="a name from `cgen tasks`, or a folder")
    parser.add_argument("--split", metavar="S", help="default: the first, which is train")
    parser.add_argument("--limit", type=int, metavar="N", help="a random sample of N rows")
    parser.add_argument("--per-category", action="store_true", help="N rows of each category")
    parser.add_argument("--sample-seed", type=int, default=0, metavar="N", help="default: 0")
    parser.add_argument("--json", action="store_true", help="JSON Lines, with ids")
    gin_flags.add_module_import(parser)


def main(args: argparse.Namespace) -> None:
    import io
    import sys

    from compgen import lookup
    from compgen.data.examples import to_json
    from compgen.errors import UserError

    if args.per_category and args.limit is None:
        raise UserError("--per-category needs --limit, the number of rows of each category.")
    benchmark, split = lookup.find_split(args.task, args.split)
    examples = benchmark.sample(
        split or benchmark.splits[0],
        args.limit,
        seed=args.sample_seed,
        per_category=args.per_category,
    )
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # This is data, whatever the terminal's locale.
    if args.json:
        sys.stdout.writelines(f"{to_json(example)}\n" for example in examples)
        return
    width = 3 if any(example.category for example in examples) else 2
    changed = 0
    for example in examples:
        cells = (example.input, example.target, example.category or "")[:width]
        line = "\t".join(cells)
        if line.count("\t") >= width or "\n" in line or "\r" in line:
            line = "\t".join(cell.translate(_BREAKS) for cell in cells)
            changed += 1
        sys.stdout.write(f"{line}\n")
    if changed:
        logger.warning(
            "%d row(s) hold tabs or line breaks, shown as \\t and \\n. --json is exact.", changed
        )
