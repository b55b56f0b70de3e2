"""Trees, and the formalisms that programs are written in."""

from compgen.forms.formalism import Formalism
from compgen.forms.targets import TargetForm
from compgen.forms.tree import Tree

__all__ = ["Formalism", "TargetForm", "Tree"]
