"""Retrieval's speed on CFQ, and its coverage beside the paper's Table 5.

Needs GeoQuery, COGS and CFQ. Each time includes building the index.
"""

import argparse
import functools
import itertools
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bench import harness
from compgen.benchmarks import registry
from compgen.data.examples import Example
from compgen.forms.plain import TOKENS
from compgen.icl import measures
from compgen.icl.retrievers import RETRIEVERS, Pool, is_oracle

K = 16  # Table 4 has 12 to 16 for CFQ.
COMPARED = ("bm25", "bm25_oracle", "target_overlap")
# A column of Table 5: its splits, each with Table 4's counts for (non-oracle, oracle) retrievers,
# and its coverage for each of COMPARED. geoquery_standard has no validation set.
TABLE_5 = {
    "GeoQuery standard": ([("geoquery_standard", "test", 44, 49)], (99.6, 99.6, 99.6)),
    "GeoQuery template": (
        [
            ("geoquery_template1", "validation", 44, 48),
            ("geoquery_template2", "validation", 43, 43),
            ("geoquery_template3", "validation", 44, 47),
        ],
        (96.1, 97.9, 97.6),
    ),
    "GeoQuery TMCD": (
        [
            ("geoquery_tmcd1", "validation", 44, 42),
            ("geoquery_tmcd2", "validation", 47, 50),
            ("geoquery_tmcd3", "validation", 44, 50),
        ],
        (96.4, 100.0, 100.0),
    ),
    "GeoQuery length": ([("geoquery_length", "validation", 59, 53)], (94.5, 96.4, 94.5)),
    "COGS in distribution": ([("cogs", "validation", 58, 59)], (100.0, 100.0, 100.0)),
    "COGS generalization": ([("cogs", "gen_validation", 54, 57)], (97.3, 100.0, 100.0)),
}


def retrieve(
    retriever: Callable[..., Any], pool: Pool, queries: Sequence[Example], count: int
) -> list[list[Example]]:
    asked = queries if is_oracle(retriever) else [query.input for query in queries]
    return [
        [pool.examples[row] for row, _ in itertools.islice(ranking, count)]
        for ranking in retriever(pool)(asked)
    ]


def prepare(job: Mapping[str, Any]) -> Callable[[], int]:
    """Our side of the race with bm25s."""
    train, queries = ([Example("", t, "") for t in job[key]] for key in ("corpus", "queries"))
    pool = Pool(train, TOKENS)
    return lambda: sum(map(len, retrieve(RETRIEVERS["bm25"], pool, queries, job["k"])))


def speed(rows: int | None) -> dict[str, Any]:
    cfq = registry.find("cfq_mcd1")
    pool = Pool(cfq.examples("train")[:rows], cfq.formalism)
    queries = cfq.sample("validation", 1000)
    # Gold programs stand in for drafts, which a run's folder would hold.
    draft = functools.partial(RETRIEVERS["draft"], predict=lambda _: [q.target for q in queries])
    seconds = {}
    for name, retriever in (RETRIEVERS | {"draft": draft}).items():
        if name != "bert":
            started = time.perf_counter()
            retrieve(retriever, pool, queries, K)
            seconds[name] = round(time.perf_counter() - started, 2)
    workers = {
        "compgen": harness.Worker("bench.retrieval"),
        "bm25s": harness.peer("bm25s_retrieval"),
    }
    job = {
        "corpus": [e.input for e in pool.examples],
        "queries": [q.input for q in queries],
        "k": K,
    }
    race = {name: round(row["seconds"], 2) for name, row in harness.race(workers, job).items()}
    return {"rows": len(pool.examples), "queries": len(queries), "seconds": seconds, "bm25": race}


def coverage(name: str, task: str, split: str, *counts: int) -> float:
    benchmark, retriever = registry.find(task), RETRIEVERS[name]
    pool = Pool(benchmark.examples("train"), benchmark.formalism)
    queries = benchmark.sample(split, 1000)
    found = retrieve(retriever, pool, queries, counts[is_oracle(retriever)])
    pairs = zip(queries, found, strict=True)
    return 100 * statistics.fmean(measures.is_covered(pool.formalism, *pair) for pair in pairs)


def coverages() -> dict[str, Any]:
    table: dict[str, Any] = {}
    for column, (splits, published) in TABLE_5.items():
        few = [(task, split, 4, 4) for task, split, *_ in splits]
        table[column] = {
            label: {
                name: round(statistics.fmean(coverage(name, *split) for split in chosen), 1)
                for name in names
            }
            for label, chosen, names in (
                ("ours", splits, (*COMPARED, "coverage")),
                ("with 4 exemplars", few, ("bm25", "coverage")),
            )
        } | {"paper": dict(zip(COMPARED, published, strict=True))}
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="of CFQ, for a quick try that saves nothing")
    rows = parser.parse_args().rows
    results = {"speed": speed(rows), "coverage": coverages()}
    for name, seconds in results["speed"]["seconds"].items():
        print(f"{name:<24}{seconds:>7.2f} s")
    for name, seconds in results["speed"]["bm25"].items():
        print(f"{f'BM25 in {name}':<24}{seconds:>7.2f} s")
    for column, groups in results["coverage"].items():
        for label, cells in groups.items():
            print(f"{column:<22}{label:<18}", *(f"{k} {v:5.1f} " for k, v in cells.items()))
    if rows is None:
        harness.save("retrieval", results)


if __name__ == "__main__":
    main()
