"""`cgen sweep`, mostly with a stand-in for training that writes real run folders."""

import json
import logging
from types import SimpleNamespace

import pytest

from compgen import lookup
from compgen.config import gin_edge
from compgen.models.pretrained.huggingface.reading import OWN_TOKENIZER
from compgen.models.source import Source
from compgen.records import files
from compgen.runs.opening import open_run
from compgen.runs.recording import status
from compgen.runs.setup.given import Given
from compgen.sweeps import groups, jobs, supervisor
from compgen.training.settings import Optimizer
from tests import tiny
from tests.reports.made_runs import make_run, read_csv

GRID = """
Sweep.tasks = ["demo"]
Sweep.models = ["t5-small", "t5-base"]
Train.steps = 7
"""
SEARCH = """
Sweep.learning_rates = {"finetune": [0.1, 0.01, 0.001]}
Sweep.search_on = {"": "model=t5-small"}
"""


@pytest.fixture
def sweep(tmp_path, cgen):
    def run(text, *flags):
        (tmp_path / "study.gin").write_text(text)
        return cgen("sweep", tmp_path / "study.gin", "--out", tmp_path / "out", *flags)

    return run


@pytest.fixture
def trainer(monkeypatch):
    """Scores best at a rate of 0.01. `exits` maps a job's name to the kind of its failure."""
    fake = SimpleNamespace(ran={}, exits={}, reported=[])

    def run(job):
        config = fake.ran[job.name] = job.config
        if kind := fake.exits.get(job.name):
            return jobs.Ended(job.name, jobs.Failure(kind, "It ended."))
        make_run(
            job.folder.path,
            80 if config.optimizer.learning_rate == 0.01 else 30,
            **{key: getattr(config.run, key) for key in ("task", "model", "method", "seed")},
            split=(config.evaluation.splits or ["test"])[0],
            provenance={"data": lookup.find(config.run.task).checksums()},
        )
        # Its record is real, but no weights stand behind it, here or in the hub's cache.
        source = Source(config.architecture, tiny.tokenizer(), None, config.run.model)
        run = open_run(config, Given(open_model=lambda *_: source), None)
        job.folder.write_config(status.describe(run), "")
        files.write_json(job.folder.path / OWN_TOKENIZER, source.tokenizer.to_record())
        job.folder.checkpoints.mkdir(exist_ok=True)
        return jobs.Ended(job.name, None)

    def ask(_, request, cells, *size):
        return [groups.plan(cells, *size)] if size else map(run, cells)

    monkeypatch.setattr(supervisor.Supervisor, "_ask", ask)
    monkeypatch.setattr("compgen.models.pretrained.huggingface.reading.open_model", None)
    return fake


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("compgen.reports.page.write_report", lambda *_, **__: None)


def states(outcome):
    return {line.split()[1]: line.split()[0] for line in outcome.out.splitlines() if " " in line}


def test_a_failed_cell_stops_no_other_and_is_all_that_runs_again(sweep, trainer, tmp_path):
    grid = GRID + "Sweep.seeds = [0, 1]\nSweep.keep_weights = False"
    trainer.exits = {"demo/t5-small/finetune/seed0": "failed"}
    outcome = sweep(grid)
    assert outcome.status == 1
    assert list(states(outcome).values()) == ["failed", "finished", "finished", "finished"]
    assert "1 of the sweep&#39;s 4 cells" in (tmp_path / "out/report.html").read_text("utf-8")

    trainer.exits, trainer.ran = {}, {}
    assert sweep(grid, "--gin.Mesh.remat=True").status == 0
    assert list(trainer.ran) == ["demo/t5-small/finetune/seed0"]
    assert not list(tmp_path.rglob("checkpoints"))
    rows = read_csv(tmp_path / "out/export/scores.csv")
    assert [(row["model"], row["seeds"]) for row in rows] == [("t5-small", "2"), ("t5-base", "2")]
    assert len(read_csv(tmp_path / "out/export/slopes.csv")) == 1


@pytest.mark.usefixtures("no_report")
def test_precedence_is_file_then_settings_then_variant_then_flag(sweep, trainer, tmp_path):
    (tmp_path / "wide.gin").write_text("Train.batch_size = 64")
    grid = f"""{GRID}
Sweep.settings = {{"model=t5-base": ["Train.steps = 8", "{tmp_path / "wide.gin"}"]}}
Sweep.variants = {{"plain": [], "long": ["Train.steps = 9", "Train.dropout = 0.2"]}}
"""
    assert sweep(grid, "--gin.Train.dropout=0.3").status == 0
    trains = [(c.train.steps, c.train.batch_size, c.train.dropout) for c in trainer.ran.values()]
    assert trains == [(7, None, 0.3), (9, None, 0.3), (8, 64, 0.3), (9, 64, 0.3)]
    assert len(list(tmp_path.rglob("checkpoints"))) == 4


@pytest.mark.usefixtures("no_report")
def test_a_cell_is_not_finished_once_its_settings_or_data_change(sweep, trainer, tmp_path):
    (tmp_path / "mine").mkdir()
    for split in ("train", "test"):
        (tmp_path / f"mine/{split}.tsv").write_text("a b\tf ( x )\nb c\tf ( y )\n")
    grid = GRID + f"Sweep.tasks = [{str(tmp_path / 'mine')!r}]"
    sweep(grid)
    assert set(states(sweep(grid, "--dry-run")).values()) == {"finished"}
    assert set(states(sweep(grid, "--dry-run", "--gin.Train.steps=8")).values()) == {"changed"}
    (tmp_path / "mine/test.tsv").write_text("a b\tf ( z )\n")
    assert set(states(sweep(grid, "--dry-run")).values()) == {"changed"}


@pytest.mark.usefixtures("no_report")
def test_the_search_picks_on_validation_at_one_size_for_all(sweep, trainer, tmp_path):
    trainer.exits = {"_search/demo/t5-small/finetune/rate0.1": "diverged"}
    assert sweep(GRID + SEARCH).status == 0
    assert [
        (c.run.model, c.optimizer.learning_rate, c.evaluation.splits) for c in trainer.ran.values()
    ] == [
        *(("t5-small", rate, ("validation",)) for rate in (0.1, 0.01, 0.001)),
        ("t5-small", 0.01, None),
        ("t5-base", 0.01, None),
    ]
    choice = json.loads((tmp_path / "out/_search/demo/t5-small/finetune/choice.json").read_text())
    assert choice["scores"] == [[0.1, None], [0.01, 80], [0.001, 30]]
    trainer.ran = {}
    assert sweep(GRID + SEARCH).status == 0
    assert not trainer.ran


@pytest.mark.parametrize("kind", ["crashed", "failed"])
def test_a_trial_that_is_killed_or_finds_the_disk_full_decides_nothing(sweep, trainer, kind):
    trainer.exits = {"_search/demo/t5-small/finetune/rate0.01": kind}
    outcome = sweep(GRID + SEARCH + "Sweep.group_size = 3")
    assert (outcome.status, set(states(outcome).values())) == (1, {"failed"})
    assert all(name.startswith("_search") for name in trainer.ran)


@pytest.mark.parametrize("first", [0, 1])
def test_shards_divide_the_cells_and_keep_a_search_together(sweep, tmp_path, first):
    def shards(grid):
        return [states(sweep(grid, "--dry-run", "--shard", f"{first + i}/3")) for i in range(3)]

    grid = GRID + "Sweep.seeds = [0, 1]\nSweep.methods = ['finetune', 'prompt']"
    names = [name for shard in shards(grid) for name in shard]
    assert sorted(names) == sorted(states(sweep(grid, "--dry-run")))
    assert sorted(map(len, shards(grid))) == [2, 3, 3]
    searched = [sum("finetune" in name for name in shard) for shard in shards(grid + SEARCH)]
    assert sorted(searched) == [0, 0, 4]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        (GRID + "Train.stpes = 1", [], "Train.steps"),
        (GRID + "Sweep.tasks = ['dmeo']", [], "Did you mean 'demo'"),
        (GRID + SEARCH + "Sweep.tasks = ['geoquery_standard']", [], "no validation split"),
        (GRID + SEARCH + "Validation.split = 'test'", [], "test set may select nothing"),
        (GRID, ["--shard", "3/2"], "i/n"),
        ("Train.steps = 1", [], "Sweep.tasks is empty"),
        (GRID + "Run.seeds = 3", [], "Sweep.seeds"),
        (GRID + "Sweep.group_size = 0", [], "at least 1"),
        (GRID + "Sweep.workers = 0", [], "at least 1"),
    ],
)
def test_mistakes_show_before_anything_runs(sweep, trainer, text, flags, cause):
    outcome = sweep(text, *flags)
    assert (outcome.status, cause in outcome.err, trainer.ran) == (2, True, {})


@pytest.mark.parametrize(
    ("study", "cells"),
    [
        ("compose", 12),
        ("laptop", 2),
        ("laptop_recipe", 3),
        ("laptop_geoquery", 8),
        ("laptop_cogs", 1),
        ("laptop_scaling", 6),
        ("laptop_prompt", 5),
        ("paper_main", 170),
        ("paper_search", 170),
        ("paper_output_forms", 100),
        ("paper_cfq_downsampled", 80),
        ("metatext_cogs", 15),
        ("metatext_compression", 30),
        ("metatext_gscan", 18),
        ("metatext_recursive", 33),
        ("metatext_laptop_gscan", 9),
        ("metatext_laptop_cogs", 4),
        ("metatext_after_cogs", 12),
        ("metatext_after_geoquery", 45),
    ],
)
def test_shipped_studies_resolve(cgen, tmp_path, study, cells):
    assert (gin_edge.PACKAGED / f"studies/{study}.gin").exists()
    outcome = cgen("sweep", f"studies/{study}.gin", "--out", tmp_path, "--dry-run")
    assert (outcome.status, outcome.err) == (0, "")
    assert list(states(outcome).values()) == ["new"] * cells


def test_the_accelerators_study_has_the_recipes_table_first(cgen, tmp_path, monkeypatch):
    monkeypatch.chdir(tiny.write_task(tmp_path / "hinglish").parent)
    outcome = cgen("sweep", "studies/accelerator.gin", "--out", "out", "--dry-run")
    names = list(states(outcome))
    assert (outcome.status, outcome.err, len(names)) == (0, "", 46)
    assert all(name.endswith("t5-small/finetune-compose/seed0") for name in names[:10])
    assert names[-1] == "geoquery_tmcd1/t5-small/prompt/seed0"


@pytest.mark.usefixtures("no_report")
def test_only_runs_the_cells_that_it_names_in_its_order(sweep, trainer):
    grid = GRID + "Sweep.seeds = [0, 1]\nSweep.only = "
    assert sweep(grid + "['model=t5-base', 'seed=1']").status == 0
    ran = [(config.run.model, config.run.seed) for config in trainer.ran.values()]
    assert ran == [("t5-base", 0), ("t5-base", 1), ("t5-small", 1)]
    assert "No cell" in sweep(grid + "['seed=7']").err


def test_a_shared_warning_is_given_once_even_if_its_first_cell_was_muted(caplog):
    own = supervisor.Supervisor(None, set(), 1)
    for name, muted in (("a", logging.WARNING), ("b", logging.NOTSET), ("c", logging.NOTSET)):
        logging.disable(muted)
        own._log(jobs.Logged(name, logging.WARNING, "No database."))
    assert caplog.messages == ["b: No database."]


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("search", ["", SEARCH])
def test_an_edited_study_is_refused_before_any_cell_runs_with_it(sweep, trainer, search):
    sweep(GRID + search)
    trainer.ran, grown = {}, GRID + search + "Sweep.seeds = [0, 1]  # One more.\n"
    outcome = sweep(grown + "Train.dropout = 0.3")
    assert (outcome.status, trainer.ran) == (2, {})
    assert "Train.dropout was 0.0 and is now 0.3" in outcome.err
    assert (sweep(grown).status, len(trainer.ran)) == (0, 2)


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("is_old", [False, True])
def test_a_study_of_ours_goes_on_with_the_grid_and_settings_that_it_began_with(
    cgen, trainer, later, tmp_path, is_old
):
    command = ["sweep", "studies/laptop.gin", "--gin.Sweep.tasks=['demo']", "--out", tmp_path]
    trainer.exits = {"demo/t5-base/finetune/seed0": "failed"}
    cgen(*command)
    if is_old:
        (tmp_path / "sweep.json").unlink()
        (path,) = tmp_path.rglob("config.json")
        path.write_text(json.dumps(json.loads(path.read_text()) | {"origins": None}))
    later.append("studies/laptop.gin", "Sweep.models = ['t5-large']\nTrain.steps = 5")
    later.append("studies/laptop.gin", "Sweep.settings = {'': ['Train.dropout = 0.2']}")
    later.default(Optimizer, learning_rate=0.5)
    trainer.exits, trainer.ran = {}, {}
    outcome = cgen(*command)
    assert (outcome.status, outcome.err.count("defaults have changed")) == (0, 1)
    (config,) = trainer.ran.values()
    assert (config.run.model, config.train.steps) == ("t5-base", 110)
    assert config.train.dropout is config.optimizer.learning_rate is None  # They follow the model.
    assert len(states(cgen(*command, "--gin.Sweep.seeds=[0, 1]", "--dry-run"))) == 4


def test_a_cell_that_fails_when_it_is_scored_again_leaves_the_report(sweep, trainer, tmp_path):
    sweep(GRID)
    trainer.exits = {"demo/t5-base/finetune/seed0": "failed"}
    assert sweep(GRID, "--gin.Evaluation.splits=['validation']").status == 1
    assert [row["model"] for row in read_csv(tmp_path / "out/export/scores.csv")] == ["t5-small"]
