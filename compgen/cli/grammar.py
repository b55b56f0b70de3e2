"""Print the grammar that a task's training targets give.

It is the one that --constrain uses. Edit it, and name the file in Decoding.grammar or Csl.grammar.
"""

import argparse

from compgen.cli import gin_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", help="a name from `cgen tasks`, or a folder")
    parser.add_argument(
        "--tight", action="store_true", help="with the argument types that CSL's samples obey"
    )
    gin_flags.add_module_import(parser)


def main(args: argparse.Namespace) -> None:
    from compgen import lookup
    from compgen.forms.grammars import inference, notation

    task = lookup.find(args.task)
    targets = (example.target for example in task.examples("train"))
    print(notation.write(inference.infer(targets, task.formalism, tight=args.tight)), end="")
