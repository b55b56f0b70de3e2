"""From pairs in memory to n-best lists: python docs/tutorial.py [OUT] [MODEL]"""

import itertools
import sys
from typing import Any

import compgen

out = sys.argv[1] if sys.argv[1:] else "runs/tutorial"
model = sys.argv[2] if sys.argv[2:] else "t5-small"

# Any pairs will do: a list, a DataFrame or a Hugging Face data set.
things = [
    (f"the {colour} {shape}", f"{colour} ( {shape} )")
    for colour, shape in itertools.product(("red", "blue", "green"), ("cube", "ball", "cone"))
]
pairs = [(f"{verb} {words}", f"{verb} ( {x} )") for verb in ("lift", "drop") for words, x in things]
pairs += [
    (f"put {first} {place} {second}", f"{place} ( {x} , {y} )")
    for place in ("on", "under")
    for (first, x), (second, y) in itertools.permutations(things, 2)
]

# The held-out rows have the words of the training rows, in other combinations.
task = compgen.split(pairs, by="tmcd")
print(task)


def same_words(example: Any, prediction: str) -> bool:
    """A metric: the prediction has the target's tokens, in any order."""
    return sorted(prediction.split()) == sorted(example.target.split())


def watch(at: Any) -> None:
    """A callback: it shows one parse, and stops the run once validation is perfect."""
    (output,) = at.parser.predict(["put the red cube on the blue ball"])
    print(f"step {at.step}, loss {at.metrics['loss']:.3f}: {output}")
    if at.metrics["validation/same_words"] == 100:
        at.stop()


results = compgen.run(
    task,
    out=out,
    model=model,
    steps=100,
    metrics=[same_words],
    callbacks=[compgen.every(20, watch)],
    gin={"Validation.every": 20, "Validation.metric": "same_words"},
)
test = results["splits"]["test"]
print(f"test: exact match {test['exact_match']:.1f}, same words {test['same_words']:.1f}")

parser = compgen.load(out)
examples = task.examples("test")[:2]
inputs = [example.input for example in examples]
gold = parser.log_probability(inputs, [example.target for example in examples])
for text, score, candidates in zip(inputs, gold, parser.candidates(inputs, n=3), strict=True):
    print(f"\n{text} (the gold target has {score:.2f})")
    for candidate in candidates:
        print(f"  {candidate.log_probability:7.2f}  {candidate.text}")
