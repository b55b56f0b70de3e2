"""What a release promises: its public names stay, and what it stored opens. See CONTRIBUTING.md."""

import dataclasses
import importlib
import inspect
import shutil
from pathlib import Path

import pytest

import compgen
from compgen.benchmarks import registry
from compgen.cli.main import parsers
from compgen.experiments import identity
from compgen.experiments.config import configure, gin_edge
from compgen.experiments.config.settings import Stage, Sweep
from compgen.records.saved_run import SavedRun
from tests.report.made_runs import read_csv

STORED = Path(__file__).parent / "stored"


def flags(parser, command):
    yield command
    for action in parser._actions:
        yield from (f"{command} {flag}" for flag in action.option_strings if flag[:2] == "--")
        if isinstance(action.choices, dict):
            for name, inner in action.choices.items():
                yield from flags(inner, f"{command} {name}")


def public_names():
    for module in (
        "compgen",
        "compgen.forms",
        "compgen.icl",
        "compgen.methods",
        "compgen.predictors",
        "compgen.tasks",
    ):
        for name in (imported := importlib.import_module(module)).__all__:
            yield f"{module}.{name}"
            if inspect.isfunction(function := getattr(imported, name)):
                parameters = enumerate(inspect.signature(function).parameters.values())
                for place, p in parameters:
                    where = "" if p.kind in (p.KEYWORD_ONLY, p.VAR_KEYWORD) else f"{place}: "
                    yield f"{module}.{name}({where}{p.replace(annotation=p.empty)})"
    yield from (name for name in flags(parsers()[0], "cgen") if not name.endswith("--help"))
    # A default is what an old run, which does not record the setting, is taken to have had.
    yield from (f"gin {name} = {value!r}" for name, value in identity.defaults().items())
    for cls in (Sweep, Stage):
        yield from (f"gin {cls.__name__}.{field.name}" for field in dataclasses.fields(cls))
    yield from (f"gin {name}" for name in configure.MACROS)
    files = gin_edge.PACKAGED.glob("*/**/*.gin")
    yield from (f"file {path.relative_to(gin_edge.PACKAGED)}" for path in files)
    yield from (f"task {name}" for name in registry._built_in())


def test_no_public_name_goes_and_none_comes_unnoticed():
    pinned, found = set((STORED / "public_names.txt").read_text().splitlines()), set(public_names())
    assert sorted(pinned - found) == [], "Programs may use these. Put them back."
    assert sorted(found - pinned) == [], "Add these to public_names.txt, if they are for good."


@pytest.fixture(params=sorted(path.name for path in STORED.glob("run_format_*")))
def run(request, tmp_path):
    return shutil.copytree(STORED / request.param, tmp_path / "run")


def test_a_stored_run_loads(run):
    rows = [row for row in SavedRun(run).read_predictions("validation") if row["correct"]]
    assert len(rows) >= 10
    found = compgen.load(run).predict(row["input"] for row in rows)
    assert found == [row["prediction"] for row in rows]


def test_a_stored_run_is_reported(run, cgen, tmp_path):
    assert cgen("report", run, "--out", tmp_path / "page.html", "--export", tmp_path).status == 0
    (row,) = read_csv(tmp_path / "scores.csv")
    stored = SavedRun(run).read_results()["splits"]["validation"]["exact_match"]
    assert float(row["exact match"]) == pytest.approx(stored)


def test_a_stored_run_is_complete_and_goes_on(run, cgen):
    folder, command = SavedRun(run), ("run", "--gin_file", run / "config.gin", "--out", run)
    steps, before = folder.read_config().steps, folder.read_metrics()
    assert "is complete" in cgen(*command).err
    assert f"Resuming after step {steps}" in cgen(*command, "--steps", steps + 10).err
    *kept, new = folder.read_metrics()
    assert kept == before and new["step"] == steps + 10
    assert new["loss"] < 2 * max(row["loss"] for row in before[-3:])
