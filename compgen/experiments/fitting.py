"""The training of a run: from its settings and data to a selected checkpoint."""

import concurrent.futures
import functools
import logging
import statistics
import time
from collections.abc import Mapping, Sequence
from typing import Any

from compgen.benchmarks.scoring import score
from compgen.experiments.config.settings import Config
from compgen.experiments.display import Bar
from compgen.experiments.parser import TextDecoder
from compgen.experiments.placed import Placed
from compgen.experiments.task_data import Split
from compgen.models import stacking
from compgen.models.network import Weights
from compgen.models.source import Source
from compgen.records.folder import RunFolder
from compgen.records.log import TrainingLog
from compgen.training import hosts, peak, profiling
from compgen.training.checkpoints import Checkpoints, Progress
from compgen.training.corpus import Corpus
from compgen.training.feed import Feed
from compgen.training.hooks import Validator
from compgen.training.loop import Loop
from compgen.training.meter import Meter, Speeds
from compgen.training.signals import Signals
from compgen.training.step import State, Step

logger = logging.getLogger(__name__)


def make_step(
    config: Config, placed: Placed, corpus: Corpus, steps: int, first: int = 0
) -> tuple[Feed, Step]:
    """A stage's batches and its step, not yet compiled."""
    placement, size = placed.placement, config.train.batch_size
    feed = Feed(corpus, placed.model, placement, batch_size=size, seed=config.run.seed, first=first)
    model = placed.model.stacked() if placement.scan else placed.model
    step = Step(
        lambda weights, batch, key: model.bind(weights).loss(batch, key),
        config.optimizer.for_steps(steps),
        placement.mesh,
        placed.for_training(dict(placed.trainable)),
        placed.for_training(dict(placed.frozen)),
        first,
    )
    return feed, step


def initial_state(config: Config, source: Source, placed: Placed, step: Step) -> State:
    frozen = placed.load(config, source)
    trainable = {name: frozen.pop(name) for name in placed.trainable}
    trainable, frozen = map(placed.for_training, (trainable, frozen))
    return State(0, trainable, frozen, step.initial_optimizer())


def checkpoint_weights(
    source: Source, placed: Placed, checkpoints: Checkpoints, step: int
) -> tuple[Weights, Weights]:
    """The trainable weights of a step, and the frozen ones."""
    frozen = source.load(placed.frozen) if source.load and placed.frozen else {}
    return checkpoints.read_weights(step, placed.trainable), frozen


def fit(
    config: Config,
    source: Source,
    placed: Placed,
    stages: Sequence[tuple[range, Corpus]],
    validator: Validator | None,
    folder: RunFolder,
    signals: Signals,
) -> Progress:
    """Trains from the folder's last checkpoint, if it has one.

    Each stage starts the optimizer and its schedule anew. Only the last is validated.
    """
    checkpoints = Checkpoints(folder.checkpoints)
    progress = checkpoints.last() or Progress()
    progress.compile_seconds = 0.0
    log = TrainingLog(folder, functools.partial(_is_kept, progress))
    traces = config.saving.profile and profiling.prepare(config.saving.profile)
    measured = peak.matrix_flops(placed.model.numerics.dtype) * placed.placement.mesh.size
    speeds = Speeds(measured, placed.published_flops)
    for number, (span, corpus) in enumerate(stages, 1):
        is_last = number == len(stages)
        if progress.step >= span.stop and not is_last:
            continue
        feed, step = make_step(config, placed, corpus, len(span), span.start)
        needs = placed.trainable, step.optimizer_layout
        hosts.on_leader(
            functools.partial(checkpoints.check_space, *needs, keeps_best=validator is not None)
        )
        logger.info(
            "%s for %d steps of %d examples, packed into %s, on %s.",
            f"Stage {number} of {len(stages)} trains" if stages[1:] else "Training",
            *(len(span), feed.batch_size, " or ".join(map(str, feed.shapes)), placed.placement),
        )
        if unseen := feed.unseen(len(span)):
            logger.warning(
                "These steps leave out %s of the %s training examples. More steps reach them all.",
                *(f"{unseen:,}", f"{sum(corpus.sizes):,}"),
            )
        with concurrent.futures.ThreadPoolExecutor(1) as thread:  # Weights are read meanwhile.
            compiling = thread.submit(_compile, step, feed)
            state = _state(config, source, placed, step, checkpoints, progress.step)
        progress.compile_seconds += compiling.result()
        with Bar("step", span.stop, progress.step) as bar, signals.deferring():
            meter = Meter(
                _Observer(bar, log),
                speeds,
                batch_size=feed.batch_size,
                passes=placed.passes,
                log_every=config.saving.log_every,
            )
            loop = Loop(
                step,
                feed,
                checkpoints,
                config.saving,
                validator if is_last else None,
                lambda state: placed.for_decoding(state.frozen | state.trainable),
                meter,
                profiling.Profile(traces, range(progress.step, span.stop)),
                signals,
                config.run.seed,
                placed.placement.platform.overlaps_saves,
            )
            loop.run(state, progress, span.stop)
        traces = None
        del state  # Before the next stage's is read.
    if progress.stopped_early:
        logger.info("Stopped early, at step %d.", progress.step)
    return progress


def _is_kept(progress: Progress, row: Mapping[str, Any]) -> bool:
    """Whether a row of the log is of work that the checkpoint holds."""
    is_done_again = progress.validation_due and "loss" not in row
    return row["step"] < progress.step or (row["step"] == progress.step and not is_done_again)


def _compile(step: Step, feed: Feed) -> float:
    started = time.monotonic()
    step.compiled(feed.layout())
    return time.monotonic() - started


def _state(
    config: Config, source: Source, placed: Placed, step: Step, checkpoints: Checkpoints, done: int
) -> State:
    if not done:
        return initial_state(config, source, placed, step)
    loaded = checkpoint_weights(source, placed, checkpoints, done)
    trainable, frozen = map(placed.for_training, loaded)
    if done == step.first:
        return State(done, trainable, frozen, step.initial_optimizer())
    logger.info("Resuming after step %d.", done)
    optimizer = checkpoints.read_optimizer(done, stacking.unstack(step.optimizer_layout))
    return State(done, trainable, frozen, placed.for_training(optimizer))


def make_validator(
    config: Config, splits: Sequence[Split], decoder: TextDecoder, signals: Signals
) -> Validator | None:
    """In a mixture, the mean of the tasks' scores selects."""
    limits = []
    for split in splits:
        # An output much longer than every gold one is wrong already, and costs most to decode.
        gold = decoder.encoder.tokenizer.encode_targets(e.target for e in split.examples)
        limits.append(min(decoder.limit, max(map(len, gold)) * 9 // 8 + 4))

    def measure(weights: Weights) -> tuple[float, Mapping[str, float]]:
        headlines = []
        scalars: dict[str, float] = {}
        for split, limit in zip(splits, limits, strict=True):
            texts = [example.input for example in split.examples]
            rows = decoder(weights, texts, split.name, lambda _: signals.check(), limit)
            scores = score(
                split.part.benchmark,
                split.examples,
                [row["prediction"] for row in rows],
                analyse=False,
                metrics=config.evaluation.metrics,
            )
            headlines.append(scores.headline)
            scalars |= {f"{split.name}/{name}": value for name, value in scores.scalars.items()}
        return statistics.fmean(headlines), scalars

    return Validator(config.validation, measure) if splits else None


class _Observer:
    def __init__(self, bar: Bar, log: TrainingLog) -> None:
        self._bar = bar
        self._log = log if hosts.is_leader() else None

    def stepped(self, step: int, loss: float, examples_per_second: float) -> None:
        self._bar.show(step, f"loss {loss:.3f}", f"{examples_per_second:.1f} examples/s")

    def log(self, row: dict[str, Any]) -> None:
        if self._log:
            self._log.add(row)
            if "loss" not in row:
                scores = (f"{name} {value:.1f}" for name, value in row.items() if name != "step")
                logger.info("step %d: %s", row["step"], ", ".join(scores))

    def flush(self) -> None:
        if self._log:
            self._log.flush()
