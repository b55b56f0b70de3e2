"""No method: the model is scored as it is."""

from compgen.methods.method import Method


class EvaluationOnly(Method):
    reads_train = False
