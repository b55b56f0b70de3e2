"""The training of a run: from its model and data to the selected weights."""

import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from compgen.experiments.display import Bar
from compgen.experiments.evaluation import Evaluator
from compgen.experiments.experiment import Experiment
from compgen.experiments.recorder import Recorder
from compgen.models.network import Weights
from compgen.predictors.endpoint import RemoteModel
from compgen.predictors.local import LocalModel
from compgen.predictors.predictor import Request
from compgen.records.log import TrainingLog
from compgen.training import hosts, peak, profiling
from compgen.training.callbacks import Callbacks
from compgen.training.checkpoints import Checkpoints, Progress
from compgen.training.corpus import Corpus
from compgen.training.loop import Loop
from compgen.training.meter import Meter, Speeds
from compgen.training.signals import Signals
from compgen.training.trainer import Trainer

logger = logging.getLogger(__name__)


def fit(
    experiment: Experiment,
    model: LocalModel | RemoteModel,
    corpora: Sequence[Corpus],
    recorder: Recorder,
    signals: Signals,
    bar: Bar,
) -> tuple[Weights, Progress | None]:
    """Trains from the folder's last checkpoint, and returns the weights that are to be scored."""
    config = experiment.config
    if not isinstance(model, LocalModel):
        return {}, None
    if not corpora:
        return model.sharded.load(config.run.seed), None
    trainer = Trainer(model.sharded, config.optimizer, config.train.batch_size, config.run.seed)
    checkpoints = Checkpoints(recorder.folder.checkpoints)
    progress = checkpoints.last() or Progress()
    checkpoints.prune(progress)
    is_over = progress.stopped_early or progress.step >= experiment.stages.steps
    if progress.validation_due or not is_over:
        keep = functools.partial(_is_kept, progress)
        observer = _Observer(bar, TrainingLog(recorder.folder, keep, recorder.trackers.log))
        _train(experiment, model, trainer, corpora, checkpoints, progress, observer, signals)
    trainable, frozen = trainer.read_weights(checkpoints, progress.selected_step)
    return model.sharded.for_decoding(frozen | trainable), progress


def _train(
    experiment: Experiment,
    model: LocalModel,
    trainer: Trainer,
    corpora: Sequence[Corpus],
    checkpoints: Checkpoints,
    progress: Progress,
    observer: "_Observer",
    signals: Signals,
) -> None:
    """Each stage starts the optimizer and its schedule anew. Only the last is validated."""
    saving, spans, sharded = experiment.config.saving, experiment.stages.spans, model.sharded
    validator = Evaluator(experiment, model, signals).validator()
    task = Request(lambda: experiment.data.pooled, experiment.form)
    parser = functools.partial(experiment.predictors.parser, model, task)
    callbacks = Callbacks(experiment.callbacks, saving.log_every, spans[-1].stop, parser)
    traces = saving.profile and profiling.prepare(saving.profile)
    measured = peak.matrix_flops(model.network.numerics.dtype) * sharded.placement.mesh.size
    progress.compile_seconds = 0.0
    for number, (span, corpus) in enumerate(zip(spans, corpora, strict=True), 1):
        is_last = number == len(spans)
        if progress.step >= span.stop and not is_last:
            continue
        feed, step = trainer.make_step(corpus, span)
        needs = sharded.trainable, step.optimizer_layout
        hosts.on_leader(
            functools.partial(checkpoints.check_space, *needs, keeps_best=bool(validator))
        )
        logger.info(
            "%s for %d steps of %d examples, packed into %s, on %s.",
            f"Stage {number} of {len(spans)} trains" if spans[1:] else "Training",
            *(len(span), feed.batch_size, " or ".join(map(str, feed.shapes)), sharded.placement),
        )
        if unseen := feed.unseen(len(span)):
            logger.warning(
                "These steps leave out %s of the %s training examples. More steps reach them all.",
                *(f"{unseen:,}", f"{sum(corpus.sizes):,}"),
            )
        state = trainer.start(feed, step, checkpoints, progress)
        with observer.bar.phase("step", span.stop, progress.step), signals.deferring():
            meter = Meter(
                observer,
                Speeds(measured, sharded.published_flops),
                batch_size=feed.batch_size,
                passes=sharded.passes,
                log_every=saving.log_every,
            )
            Loop(
                step,
                feed,
                checkpoints,
                saving,
                validator if is_last else None,
                callbacks,
                lambda state: sharded.for_decoding(state.frozen | state.trainable),
                meter,
                profiling.Profile(traces, range(progress.step, span.stop)),
                signals,
                trainer.seed,
                sharded.placement.platform.overlaps_saves,
            ).run(state, progress, span.stop)
        traces = None
        del state  # Before the next stage's is read.
        if progress.stopped_early:
            logger.info("Stopped early, at step %d.", progress.step)
            break


def _is_kept(progress: Progress, row: Mapping[str, Any]) -> bool:
    """Whether a row of the log is of work that the checkpoint holds."""
    is_done_again = progress.validation_due and "loss" not in row
    return row["step"] < progress.step or (row["step"] == progress.step and not is_done_again)


class _Observer:
    def __init__(self, bar: Bar, log: TrainingLog) -> None:
        self.bar = bar
        self._log = log if hosts.is_leader() else None
        self.latest: dict[str, float] = {}
        for row in log.earlier:
            self._note(row)

    def stepped(self, row: dict[str, Any]) -> None:
        self._note(row)
        speed = f"{row['examples_per_second']:.1f} examples/s"
        self.bar.show(row["step"], f"loss {row['loss']:.3f}", speed)

    def log(self, row: dict[str, Any]) -> None:
        self._note(row)
        if self._log:
            self._log.add(row)
            if "loss" not in row:
                scores = (f"{name} {value:.4g}" for name, value in row.items() if name != "step")
                logger.info("step %d: %s", row["step"], ", ".join(scores))

    def flush(self) -> None:
        if self._log:
            self._log.flush()

    def _note(self, row: Mapping[str, Any]) -> None:
        self.latest |= {name: x for name, x in row.items() if name not in ("step", "time")}
