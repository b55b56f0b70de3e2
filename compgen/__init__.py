"""Does a semantic parser compose, and what would make it?

docs/python.md lists the public names. Each imports what it needs only when it is called.
"""

from compgen.api import benchmark, export, load, run, score
from compgen.errors import RunFailed, UserError

__all__ = ["RunFailed", "UserError", "benchmark", "export", "load", "run", "score"]
