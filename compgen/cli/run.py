"""Train a model on a task, and score it.

The same command again resumes the run, or prints its scores if it is complete.
"""

import argparse
from typing import TYPE_CHECKING

from compgen.cli import gin_flags

if TYPE_CHECKING:
    from compgen.experiments.settings import Config

GIN_FLAGS = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("task", nargs="?", help="a name from `cgen tasks`, a folder, or a SeqIO task or mixture")
    add("--model", help="a short name (t5-small by default), hub id, folder, run or T5X checkpoint")
    add("--method", help="finetune (the default) or prompt")
    add("--out", metavar="DIR", help="the run folder")
    add("--steps", type=int, metavar="N", help="in all, pre-training not counted")
    add("--batch-size", type=int, metavar="N", help="examples a step")
    add("--learning-rate", type=float, metavar="X")
    add("--seed", type=int, metavar="N")
    add("--save-every", type=int, metavar="N", help="steps between checkpoints")
    add("--limit", type=int, metavar="N", help="score a sample of each split, whatever the seed")
    gin_flags.add_arguments(parser)


def main(args: argparse.Namespace) -> None:
    flags = {
        "Run.task": args.task,
        "Run.model": args.model,
        "Run.method": args.method,
        "Run.out": args.out,
        "Run.seed": args.seed,
        "Train.steps": args.steps,
        "Train.batch_size": args.batch_size,
        "Optimizer.learning_rate": args.learning_rate,
        "Saving.every": args.save_every,
        "Evaluation.limit": args.limit,
    }
    run_and_print(gin_flags.configure(args, flags))


def run_and_print(config: "Config") -> None:
    from compgen.experiments.run import run
    from compgen.report.terminal import print_scores
    from compgen.training.hosts import is_leader

    results = run(config)
    if is_leader():
        print_scores(results["splits"])
