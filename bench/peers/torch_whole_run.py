"""What a user of transformers would run: train, save, decode. Takes a job file, and an output's."""

import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import transformers
from transformers.trainer_pt_utils import LengthGroupedSampler

from bench.peers.torch_decoding import decode
from bench.peers.torch_training import Pairs, Trainer


def _batches(pairs: Pairs, size: int) -> Iterator[Pairs]:
    sampler = LengthGroupedSampler(size, lengths=[len(target) for _, target in pairs])
    while True:
        order = list(sampler)
        for start in range(0, len(order), size):
            yield [pairs[row] for row in order[start : start + size]]


def main() -> None:
    job, out = json.loads(Path(sys.argv[1]).read_text()), Path(sys.argv[2])
    trainer, steps = Trainer(job), job["steps"]
    schedule = transformers.get_linear_schedule_with_warmup(trainer.optimizer, steps // 20, steps)
    trainer.train(itertools.islice(_batches(job["pairs"], job["batch_size"]), steps), schedule.step)
    trainer.model.save_pretrained(out.parent / "model")
    out.write_text(
        json.dumps(decode(trainer.model.eval(), job["ids"], 32, max_new_tokens=job["limit"]))
    )


if __name__ == "__main__":
    main()
