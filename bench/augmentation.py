"""CSL's stages, timed, and its grammars beside the authors'. Needs GeoQuery and COGS."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any
from unittest import mock

from bench import harness
from compgen.benchmarks import registry
from compgen.csl import fitting, induction
from compgen.csl.learner import Learner
from compgen.csl.settings import Csl

# Task -> the split on which CSL is scored as a parser
CASES = {
    "geoquery_template1": "test",
    "geoquery_tmcd1": "test",
    "geoquery_length": "test",
    "cogs": "gen",
    "scan_addprim_jump": "test",
}


@contextlib.contextmanager
def _timing(owner: object, name: str, row: dict[str, Any]) -> Iterator[None]:
    function = getattr(owner, name)

    def timed(*arguments: Any) -> Any:
        started = time.perf_counter()
        result = function(*arguments)
        row[f"{name}_seconds"] = round(time.perf_counter() - started, 1)
        return result

    with mock.patch.object(owner, name, timed):
        yield


def main() -> None:
    rows = {}
    for name, split in CASES.items():
        task, row = registry.find(name), {}
        with (
            _timing(induction, "induce", row),
            _timing(fitting, "fit", row),
            _timing(Learner, "sample", row),
        ):
            learner = Learner(task.examples("train"), task.formalism, Csl().recipe(task.formalism))
            learner.sample(100_000)
        rows[name] = row | learner.summary() | {split: learner.score(task.sample(split, 1000))}
        print(name, rows[name], flush=True)
    harness.save("augmentation", rows)


if __name__ == "__main__":
    main()
