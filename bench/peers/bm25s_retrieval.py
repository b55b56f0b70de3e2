"""bm25s at its quickest on one core: no stemming, no stop words, and NumPy's top-k."""

from collections.abc import Callable, Mapping
from typing import Any

import bm25s


def prepare(job: Mapping[str, Any]) -> Callable[[], int]:
    def work() -> int:
        options = {"stopwords": None, "token_pattern": r"\w+", "show_progress": False}
        index = bm25s.BM25()
        index.index(bm25s.tokenize(job["corpus"], **options), show_progress=False)
        queries = bm25s.tokenize(job["queries"], return_ids=False, **options)
        rows, _ = index.retrieve(
            queries, k=job["k"], show_progress=False, backend_selection="numpy"
        )
        return int(rows.size)

    return work
