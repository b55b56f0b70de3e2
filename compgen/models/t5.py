"""T5 1.0 and 1.1 (Raffel et al., 2020)."""

import dataclasses
from typing import ClassVar, Literal

from compgen.models.blocks import Block
from compgen.models.encoder_decoder import EncoderDecoder
from compgen.models.network import Numerics
from compgen.models.positions import Buckets


@dataclasses.dataclass(frozen=True)
class T5:
    """The shape of a T5. The defaults are t5-small's.

    Version 1.0 has a "relu" feed-forward layer and tied embeddings, whose logits it scales by
    width ** -0.5. Version 1.1 has "gated-gelu" and an output layer of its own.
    """

    family: ClassVar[str] = "t5"

    vocab_size: int = 32128
    width: int = 512
    mlp_width: int = 2048
    heads: int = 8
    head_width: int = 64
    encoder_layers: int = 6
    decoder_layers: int = 6
    feed_forward: Literal["relu", "gated-gelu"] = "relu"
    tied_embeddings: bool = True
    position_buckets: int = 32
    max_distance: int = 128
    epsilon: float = 1e-6

    def build(self, numerics: Numerics, prompt_length: int = 0) -> EncoderDecoder:
        gated = self.feed_forward == "gated-gelu"
        return EncoderDecoder(
            Block(self.width, self.mlp_width, self.heads, self.head_width, gated, self.epsilon),
            self.vocab_size,
            (self.encoder_layers, self.decoder_layers),
            numerics,
            prompt_length,
            buckets=Buckets(self.position_buckets, self.max_distance),
            tied=self.tied_embeddings,
        )
