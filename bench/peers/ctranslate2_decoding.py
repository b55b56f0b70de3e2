"""CTranslate2 in float32. It sorts its inputs, and drops each row that finishes."""

import os
import tempfile
from collections.abc import Callable, Mapping
from typing import Any

import transformers


def prepare(job: Mapping[str, Any]) -> Callable[[], list[list[int]]]:
    os.environ["CT2_PACKED_GEMM"] = os.environ["CT2_USE_EXPERIMENTAL_PACKED_GEMM"] = job["packed"]
    import ctranslate2

    tokenizer = transformers.AutoTokenizer.from_pretrained(job["model"])
    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(job["model"]).convert(folder, force=True)
        translator = ctranslate2.Translator(
            folder,
            compute_type="float32",
            inter_threads=job["replicas"],
            intra_threads=max((os.cpu_count() or 1) // job["replicas"], 1),
        )
    inputs = [tokenizer.convert_ids_to_tokens(ids) for ids in job["ids"]]

    def decode(some: list[list[str]]) -> list[list[int]]:
        results = translator.translate_batch(
            some,
            max_batch_size=job["batch_size"],
            beam_size=1,
            max_decoding_length=job["limit"],
            min_decoding_length=0,
        )
        return [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]

    decode(inputs[: job["batch_size"]])
    return lambda: decode(inputs)
