"""What is installed, and what importing it does."""

import shutil
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest

import compgen

ROOT = Path(__file__).resolve().parents[1]


def python(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


def test_the_wheel_holds_every_file_and_works_elsewhere(tmp_path):
    source = tmp_path / "source"
    for name in ("compgen", "tasks", "launch", "gin"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=ignore)
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    command = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--outdir",
        tmp_path,
        source,
    ]
    subprocess.run(command, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    expected = {
        Path("compgen") / path.relative_to(source / ("compgen" if top == "compgen" else ""))
        for top in ("compgen", "tasks", "launch", "gin")
        for path in (source / top).rglob("*")
        if path.is_file()
    }
    assert [path for path in expected if not (tmp_path / "site" / path).is_file()] == []
    fields = next(tmp_path.glob("site/*.dist-info/METADATA")).read_text().splitlines()
    assert not [line for line in fields if line.startswith("Requires-Dist") and "@" in line]
    code = (
        "from compgen.experiments.config import configure as c; "
        "print(c.__file__, c.resolve(bindings=['Run.task=demo']).train.steps)"
    )
    place, steps = python(code, cwd=tmp_path / "site").stdout.split()
    assert (Path(place).is_relative_to(tmp_path / "site"), steps) == (True, "125")


def test_imports_stay_light_and_start_no_backend():
    python(
        """
import importlib, pkgutil, sys
import compgen
from compgen.cli.main import main

main(["tasks"])
assert not {"jax", "tensorflow"} & sys.modules.keys()
for module in pkgutil.walk_packages(compgen.__path__, "compgen.", lambda name: None):
    if module.name == "compgen.tasks":
        break
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
importlib.import_module("compgen.training.loop")
assert not {"tensorflow", "torch", "transformers"} & sys.modules.keys()
import compgen.tasks
from jax._src import xla_bridge
assert not xla_bridge.backends_are_initialized()
"""
    )


def test_the_version_is_that_of_the_installed_package(cgen, capsys):
    with pytest.raises(SystemExit, match="0"):
        cgen("--version")
    assert capsys.readouterr().out == f"compgen {metadata.version('compgen')}\n"


def test_the_python_api_reads_and_scores():
    examples = compgen.benchmark("demo").examples("dev")
    predictions = ["wrong", *(example.target for example in examples[1:])]
    assert compgen.score("demo", "dev", predictions)["exact_match"] == pytest.approx(99)
    with pytest.raises(compgen.UserError, match="Did you mean 'demo'"):
        compgen.benchmark("dmeo")
