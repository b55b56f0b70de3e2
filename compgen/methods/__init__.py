"""Methods: what learns, and how a run predicts. docs/extending.md shows how to write one."""

from compgen.methods.method import Method

__all__ = ["Method"]
