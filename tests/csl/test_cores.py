import subprocess
import sys

import joblib
import pytest

from compgen.csl import cores
from compgen.csl.learner import Learner
from compgen.csl.settings import Recipe
from compgen.data.examples import Example
from compgen.forms.calls import CALLS
from tests.augmenters.test_swap import family

SCRIPT = """
import os, jax, joblib
from compgen.csl import cores

print("started")
jax.numpy.ones(2).sum()
joblib.cpu_count = lambda: 2
cores._ALONE_SECONDS = cores._WORTHWHILE_SECONDS = cores._JOB_SECONDS = 0
numbers, places = zip(*cores.spread(lambda number: (number, os.getpid()), range(9)))
print(list(numbers), places.count(os.getpid()))
"""


def test_a_script_with_jax_running_and_no_main_guard_runs_once(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert done.stdout == f"started\n{list(range(9))} 1\n"
    assert "fork" not in done.stderr


@pytest.mark.parametrize("count", [1, 3])
def test_what_is_learned_does_not_depend_on_the_cores(monkeypatch, count):
    class PlugIn(type(CALLS)):
        def __reduce__(self):
            raise TypeError("A worker could not import this class.")

    train = [Example(str(number), *pair) for number, pair in enumerate(family(3))]

    def learned():
        learner = Learner(train * 2, PlugIn(), Recipe(steps=20))
        parser = learner.parser
        return parser.to_record(), learner.sample(50), parser.parse([e.input for e in train[::9]])

    monkeypatch.setattr("compgen.csl.induction._AT_ONCE", 100)
    monkeypatch.setattr("compgen.csl.induction._PART", 40)
    monkeypatch.setattr(cores, "_ALONE_SECONDS", float("inf"))
    alone = learned()
    monkeypatch.setattr(cores, "_ALONE_SECONDS", 0)
    monkeypatch.setattr(cores, "_WORTHWHILE_SECONDS", 0)
    monkeypatch.setattr(cores, "_JOB_SECONDS", 0.01)
    monkeypatch.setattr(joblib, "cpu_count", lambda: count)
    assert learned() == alone
    assert alone[2] == [example.target for example in train[::9]]
