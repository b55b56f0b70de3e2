"""A run from start to end."""

import contextlib

from compgen.errors import UserError
from compgen.experiments import evaluation, loading, results
from compgen.experiments.config.settings import Config
from compgen.experiments.display import Bar
from compgen.experiments.experiment import NOTHING, Experiment, Given, start_devices
from compgen.experiments.fitting import fit
from compgen.experiments.recorder import Recorder
from compgen.records.saved_run import Results
from compgen.training.signals import Signals


def run(config: Config, given: Given = NOTHING) -> Results:
    """Does whatever of the run is not yet done, and returns its results.json."""
    if not config.run.out:
        raise UserError("No run folder is named. Give one with --out, or in Python with out=.")
    start_devices()
    with contextlib.ExitStack() as stack:
        # Open. A mistake in the settings, the model or the data shows here, before any work.
        experiment = Experiment(config, loading.load, given)
        recorder = Recorder(experiment, stack)
        if not recorder.is_trained:
            evaluation.check_metric(experiment)
        folder, signals, bar = recorder.folder, Signals(), Bar()
        if recorder.claim() == "complete":
            return recorder.revisit()
        corpora = experiment.corpora(folder)
        model = experiment.place(corpora)
        recorder.begin(model)

        # Fit, if the method trains.
        weights, progress = fit(experiment, model, corpora, recorder, signals, bar)

        # Predict and score.
        evaluator, splits = evaluation.Evaluator(experiment, model, signals), {}
        for split in experiment.data.scored:
            predicted = evaluator.predict(weights, split, progress, folder, bar)
            splits[split.name] = evaluator.score(weights, split, predicted, folder)

        # Record.
        return recorder.finish(results.collect(experiment, model, progress, splits))
