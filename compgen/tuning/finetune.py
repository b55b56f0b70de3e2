"""Fine-tuning: every weight learns."""

from compgen.models.network import LanguageModel


def trainable(model: LanguageModel) -> list[str]:
    return list(model.parameters())
