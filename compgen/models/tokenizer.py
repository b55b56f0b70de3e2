"""Text to token ids and back, for one model."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import tokenizers

from compgen.errors import UserError
from compgen.models import escapes

FORMAT = 1


@dataclasses.dataclass(frozen=True, eq=False)
class Tokenizer:
    """A vocabulary, and the way in which a model's inputs and targets are written with it."""

    definition: str  # A tokenizer.json of the `tokenizers` library.
    eos: int
    # For SentencePiece vocabularies, which fold whitespace and lack characters.
    escapes: bool

    @functools.cached_property
    def backend(self) -> tokenizers.Tokenizer:
        backend = tokenizers.Tokenizer.from_str(self.definition)
        backend.no_truncation()
        backend.no_padding()
        backend.encode_special_tokens = True  # A user's "</s>" is text.
        return backend

    @property
    def size(self) -> int:
        return self.backend.get_vocab_size()

    @property
    def stop_ids(self) -> tuple[int, ...]:
        """The tokens that end an output."""
        return (self.eos,)

    def encode_inputs(self, texts: Iterable[str]) -> list[np.ndarray]:
        return self._encode(texts)

    def encode_targets(self, texts: Iterable[str]) -> list[np.ndarray]:
        return self._encode(texts)

    def truncate(self, inputs: np.ndarray, limit: int) -> np.ndarray:
        """The start of an encoded input, still ended as the model expects."""
        return inputs if len(inputs) <= limit else np.append(inputs[: limit - 1], inputs[-1:])

    def decode(self, ids: Sequence[int] | np.ndarray) -> str:
        """An output's text, up to its end. A stray special token stays visible, and so wrong."""
        tokens = [int(token) for token in ids]
        if self.eos in tokens:
            tokens = tokens[: tokens.index(self.eos)]
        text = self.backend.decode(tokens, skip_special_tokens=False)
        return escapes.unescape(text) if self.escapes else text

    def escape(self, text: str) -> str:
        if not self.escapes:
            return text
        folded = " ".join(text.split())
        escaped = escapes.escape(folded, self.lacks)
        if escaped is not folded and (missing := sorted(filter(self.lacks, set(escaped)))):
            raise UserError(
                f"This vocabulary can't write {folded[:60]!r}: it lacks {missing[0]!r}, which "
                "escaping the characters that it lacks would need."
            )
        return escaped

    def lacks(self, character: str) -> bool:
        """Whether a character would come back as another, or as the unknown symbol."""
        if character not in self._lacks:
            probe = f"a{character}a"
            ids = self.backend.encode(probe, add_special_tokens=False).ids
            self._lacks[character] = self.backend.decode(ids, skip_special_tokens=False) != probe
        return self._lacks[character]

    @functools.cached_property
    def _lacks(self) -> dict[str, bool]:
        return {" ": False}

    def _encode(self, texts: Iterable[str]) -> list[np.ndarray]:
        escaped = [self.escape(text) for text in texts]
        return [
            np.array([*encoding.ids, self.eos], np.int32)
            # In pieces, because an Encoding is many times larger than its ids.
            for start in range(0, len(escaped), 4096)
            for encoding in self.backend.encode_batch_fast(
                escaped[start : start + 4096], add_special_tokens=False
            )
        ]

    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(dataclasses.astuple(self)).encode()).hexdigest()

    def to_record(self) -> dict[str, Any]:
        return {"format": FORMAT, **dataclasses.asdict(self)}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        if record["format"] > FORMAT:
            raise UserError("This tokenizer was saved by a newer compgen. Upgrade compgen.")
        return cls(**{name: value for name, value in record.items() if name != "format"})

    @classmethod
    def from_sentencepiece(cls, model: bytes) -> Self:
        """Converts a unigram `spiece.model`, such as T5's. The ids stay the same."""
        from sentencepiece import sentencepiece_model_pb2

        proto: Any = sentencepiece_model_pb2.ModelProto.FromString(model)  # type: ignore[attr-defined]
        spec = proto.trainer_spec
        if spec.model_type != spec.UNIGRAM or spec.byte_fallback:
            raise UserError("Only unigram SentencePiece models with no byte fallback are read.")
        pieces = [(piece.piece, piece.score) for piece in proto.pieces]
        backend = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, spec.unk_id))
        if character_map := proto.normalizer_spec.precompiled_charsmap:
            backend.normalizer = tokenizers.normalizers.Precompiled(character_map)
        backend.pre_tokenizer = tokenizers.pre_tokenizers.Sequence(
            [tokenizers.pre_tokenizers.WhitespaceSplit(), tokenizers.pre_tokenizers.Metaspace()]
        )
        backend.decoder = tokenizers.decoders.Metaspace()
        backend.add_special_tokens([p.piece for p in proto.pieces if p.type != p.NORMAL])
        return cls(backend.to_str(), spec.eos_id, escapes=True)
