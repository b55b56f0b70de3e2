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
    from compgen.benchmarks import task_grammar
    from compgen.forms.grammars import notation
    from compgen.forms.targets import TargetForm

    task = lookup.find(args.task)
    grammar = task_grammar.infer(task, task.examples("train"), tight=args.tight)
    print(notation.write(grammar), end="")
    task_grammar.coverage(grammar, task, TargetForm())
