"""Finds a benchmark by its name or its folder."""

import importlib
import os
from functools import cache
from pathlib import Path

from compgen.benchmarks.benchmark import Benchmark
from compgen.errors import unknown

# Each is a module of this package with a list called BENCHMARKS.
_MODULES = ("demo", "geoquery")


@cache
def _benchmarks() -> dict[str, Benchmark]:
    modules = (importlib.import_module(f"compgen.benchmarks.{name}") for name in _MODULES)
    return {benchmark.name: benchmark for module in modules for benchmark in module.BENCHMARKS}


def names() -> list[str]:
    return list(_benchmarks())


def find(task: str | os.PathLike[str]) -> Benchmark:
    """The benchmark with this name, or else the one in this folder. Reads no examples."""
    if isinstance(task, str) and task in _benchmarks():
        return _benchmarks()[task]
    raise unknown("task", str(Path(task)), names(), "See `cgen tasks`.")
