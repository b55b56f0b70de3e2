"""List the benchmarks, with the sizes of their splits."""

import argparse

from compgen.cli import gin_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    gin_flags.add_module_import(parser)


def main(args: argparse.Namespace) -> None:
    import json

    from compgen import lookup
    from compgen.benchmarks import registry

    benchmarks = list(map(lookup.find, dict.fromkeys([*registry.names(), *lookup.seqio_names()])))
    if args.json:
        listing = {b.name: {"description": b.description, "splits": b.sizes} for b in benchmarks}
        print(json.dumps(listing, indent=2))
        return
    usual = ("train", "validation", "test")
    width = max(len(benchmark.name) for benchmark in benchmarks)
    print(f"{'task':{width}} {'train':>7} {'validation':>10} {'test':>6}")
    for benchmark in benchmarks:
        sizes = {split: f"{size:,}" if size else "?" for split, size in benchmark.sizes.items()}
        train, validation, test = (sizes.pop(split, "-") for split in usual)
        print(f"{benchmark.name:{width}} {train:>7} {validation:>10} {test:>6}", end="  ")
        more = ", ".join(f"{split} {size}" for split, size in sizes.items())
        print(benchmark.description + (f" (also {more})" if more else ""))
