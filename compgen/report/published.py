"""Scores as the two papers print them, to set beside ours.

Qiu et al. (2022), "Evaluating the Impact of Model Scale for Compositional Generalization in
Semantic Parsing", Tables 6 and 7; Howland et al. (2022), "MetaText", Tables 1 and 2.
"""

import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from statistics import fmean

_T5 = {"t5-small": 6e7, "t5-base": 2.2e8, "t5-large": 7.7e8, "t5-3b": 3e9, "t5-11b": 1.1e10}
_PALM = {"palm-8b": 8e9, "palm-62b": 6.2e10, "palm-540b": 5.4e11}

# published.json holds, for each "task split", one list of scores for each of these, smallest
# model first: (method, whether retrieval is an oracle, family, the family's models).
_CURVES = (
    ("finetune", False, "T5", _T5),
    ("finetune", False, "PaLM", _PALM),
    ("prompt", False, "T5", _T5),
    ("icl", False, "PaLM", _PALM),
    ("icl", True, "PaLM", _PALM),
)

METATEXT_MODELS = ("transformer from scratch", "T5-large")
METATEXT = {
    "subj_to_obj_common": (31, 99.3),
    "subj_to_obj_proper": (30, 73.5),
    "obj_to_subj_common": (87, 99.6),
    "obj_to_subj_proper": (45, 99.6),
    "prim_to_subj_common": (17, 99.3),
    "prim_to_subj_proper": (0, 99.9),
    "cp_recursion": (0, 0),
    "pp_recursion": (0, 10.1),
    "obj_pp_to_subj_pp": (0, 0),
}


@dataclass(frozen=True)
class Published:
    """One curve of the scaling paper."""

    method: str
    oracle: bool
    family: str
    parameters: dict[str, float]
    exact_match: dict[str, float]


@functools.cache
def _table() -> dict[str, list[list[float]]]:
    return json.loads(resources.files("compgen.report").joinpath("published.json").read_bytes())


def curves(parts: Sequence[tuple[str, str]]) -> list[Published]:
    """The paper's curves for the mean over these (task, split); none unless it has them all."""
    rows = [_table().get(f"{task} {split}", []) for task, split in parts]
    found = []
    for (method, oracle, family, sizes), *lists in zip(_CURVES, *rows, strict=False):
        scores = dict(zip(sizes, map(fmean, zip(*lists, strict=True)), strict=False))
        found.append(Published(method, oracle, family, sizes, scores))
    return found
