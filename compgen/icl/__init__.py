"""In-context learning: retrievers, prompts, and models behind an endpoint."""

from compgen.icl.retrievers import Pool, oracle

__all__ = ["Pool", "oracle"]
