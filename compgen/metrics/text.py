"""Metrics for outputs in natural language. Each gives one example's scores, between 0 and 1."""

import functools
import re
import string
from collections import Counter
from typing import Any

from compgen.data.examples import Example
from compgen.forms.words import is_latin, words

# Tokenized CNN/DailyMail has a space before a full stop, and at times none after it.
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=\s\.)|(?<=[。！？])")
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


@functools.cache
def _rouge_scorer() -> Any:
    from rouge_score import rouge_scorer, tokenizers  # Imports NLTK, which takes a second.

    class AnyScript(tokenizers.DefaultTokenizer):
        """The scorer's own keeps only a to z and digits. It still gets all Latin text."""

        def tokenize(self, text: str) -> list[str]:
            own = super().tokenize
            if text.isascii():
                return own(text)
            return [x for word in words(text) for x in (own(word) if is_latin(word) else [word])]

    tokenizer = AnyScript(use_stemmer=True)
    return rouge_scorer.RougeScorer(["rouge1", "rouge2", "rougeLsum"], tokenizer=tokenizer)


def rouge(example: Example, prediction: str) -> dict[str, float]:
    """F-measures with Porter stemming. ROUGE-L is the summary-level one, as in the Perl scorer."""
    targets = [_SENTENCE_END.sub("\n", text) for text in (example.target, *example.alternatives)]
    scores = _rouge_scorer().score_multi(targets, _SENTENCE_END.sub("\n", prediction))
    return {name.removesuffix("sum"): float(score.fmeasure) for name, score in scores.items()}


def _answer_words(text: str) -> list[str]:
    return _ARTICLES.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()


def _f1(predicted: list[str], gold: list[str]) -> float:
    shared = (Counter(predicted) & Counter(gold)).total()
    return 2 * shared / (len(predicted) + len(gold)) if shared else 0.0


def squad(example: Example, prediction: str) -> dict[str, float]:
    """SQuAD 1.1's scores: the best over the answers, without case, punctuation and articles."""
    predicted = _answer_words(prediction)
    answers = [_answer_words(text) for text in (example.target, *example.alternatives)]
    return {
        "exact_match": predicted in answers,
        "f1": max(_f1(predicted, answer) for answer in answers),
    }
