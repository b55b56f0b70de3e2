"""Show what a task's splits test: leakage, unseen atoms, and atom and compound divergence."""

import argparse

from compgen.cli import gin_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help="a name from `cgen tasks`, or a folder")
    parser.add_argument("--formalism", metavar="NAME", help="read the targets as this instead")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    gin_flags.add_module_import(parser)


def main(args: argparse.Namespace) -> None:
    import json

    from compgen import lookup
    from compgen.data.audit import audit, table
    from compgen.forms.catalog import named

    benchmark = lookup.find(args.task)
    formalism = named(args.formalism) if args.formalism else benchmark.formalism
    report = audit({split: benchmark.examples(split) for split in benchmark.splits}, formalism)
    if args.json:
        result = {"task": benchmark.name, "formalism": formalism.name, "splits": report}
        print(json.dumps(result, indent=2))
    else:
        print(f"{benchmark.name}, with targets read as {formalism.name}\n{table(report)}")
