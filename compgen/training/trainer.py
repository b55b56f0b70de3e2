"""A model's training step, its batches and its state."""

import concurrent.futures
import dataclasses
import logging
import time

from compgen.models import stacking
from compgen.models.network import Weights
from compgen.training.checkpoints import Checkpoints, Progress
from compgen.training.corpus import Corpus
from compgen.training.feed import Feed
from compgen.training.optimizers import Optimizer
from compgen.training.sharded import ShardedModel
from compgen.training.step import State, Step

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Trainer:
    sharded: ShardedModel
    optimizer: Optimizer
    batch_size: int
    seed: int

    def make_step(self, corpus: Corpus, span: range) -> tuple[Feed, Step]:
        """Returns the batches of these steps and their program, not yet compiled."""
        sharded, placement = self.sharded, self.sharded.placement
        options = {"batch_size": self.batch_size, "seed": self.seed, "first": span.start}
        model = sharded.model.stacked() if placement.scan else sharded.model
        step = Step(
            lambda weights, batch, key: model.bind(weights).loss(batch, key),
            self.optimizer.for_steps(len(span)),
            placement.mesh,
            sharded.for_training(dict(sharded.trainable)),
            sharded.for_training(dict(sharded.frozen)),
            span.start,
        )
        return Feed(corpus, sharded.model, placement, **options), step

    def initial_state(self, step: Step) -> State:
        frozen = self.sharded.load(self.seed)
        trainable = {name: frozen.pop(name) for name in self.sharded.trainable}
        trainable, frozen = map(self.sharded.for_training, (trainable, frozen))
        return State(0, trainable, frozen, step.initial_optimizer())

    def read_weights(self, checkpoints: Checkpoints, step: int) -> tuple[Weights, Weights]:
        """Returns the trainable weights of a step, and the frozen ones."""
        frozen = self.sharded.load(self.seed, self.sharded.frozen)
        return checkpoints.read_weights(step, self.sharded.trainable), frozen

    def start(self, feed: Feed, step: Step, checkpoints: Checkpoints, progress: Progress) -> State:
        """Reads the state after `progress.step`, and compiles the step meanwhile."""

        def compile_step() -> float:
            started = time.monotonic()
            step.compiled(feed.layout())
            return time.monotonic() - started

        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            compiling = thread.submit(compile_step)
            state = self._state(step, checkpoints, progress.step)
        progress.compile_seconds += compiling.result()
        return state

    def _state(self, step: Step, checkpoints: Checkpoints, done: int) -> State:
        if not done:
            return self.initial_state(step)
        trainable, frozen = map(self.sharded.for_training, self.read_weights(checkpoints, done))
        if done == step.first:
            return State(done, trainable, frozen, step.initial_optimizer())
        logger.info("Resuming after step %d.", done)
        optimizer = checkpoints.read_optimizer(done, stacking.unstack(step.optimizer_layout))
        return State(done, trainable, frozen, self.sharded.for_training(optimizer))
