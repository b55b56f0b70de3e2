"""Fine-tuning: every weight learns."""

from compgen.methods.method import Method
from compgen.models.network import LanguageModel


class FineTuning(Method):
    freezes = False

    def trainable(self, model: LanguageModel) -> list[str]:
        return list(model.parameters())
