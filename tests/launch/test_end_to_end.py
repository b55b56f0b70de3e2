"""The real `cgen` on the fake cloud's VMs, from the wheel and the files that were sent."""

import json
import socket
from pathlib import Path

from compgen.launch import pace

STUDY = """
import my_metrics
Run.task = 'data'
Run.model = {model!r}
Train.steps = 4
Train.batch_size = 8
Evaluation.metrics = ['my_metrics:from_the_wheel']
Sweep.tasks = ['data']
Sweep.models = [{model!r}]
Sweep.seeds = [0, 1]
"""
METRICS = """
import compgen

def from_the_wheel(example, prediction):
    return "/venv/site/" in compgen.__file__
"""


def pod(cloud, monkeypatch, tiny_t5, tiny_task):
    """Writes the user's project, and returns flags for two VMs whose chips are CPU devices."""
    (cloud.root / "program.py").unlink()
    monkeypatch.setattr(pace, "POLL_SECONDS", 1)
    Path("data").symlink_to(tiny_task)
    Path("my_metrics.py").write_text(METRICS)
    Path("mine.gin").write_text(STUDY.format(model=str(tiny_t5)))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    env = {"EXPECT_PLATFORM": "cpu", "EXPECT_DEVICES": 2, "COORDINATOR": f"127.0.0.1:{port}"}
    return ["--tpu", "v4-16", *(f"--env=COMPGEN_{name}={value}" for name, value in env.items())]


def test_a_laptops_gin_file_runs_on_two_hosts(cloud, launch, monkeypatch, tiny_t5, tiny_task):
    flags = pod(cloud, monkeypatch, tiny_t5, tiny_task)
    outcome = launch(*flags, out="gs://bucket/run", words=("run", "--gin_file", "mine.gin"))
    assert outcome.status == 0, outcome.err
    assert "[1] Process 1 waits" in outcome.err and "exact match" in outcome.out
    results = json.loads(Path("runs/job/results.json").read_text())
    assert results["task"] == str(Path("data").absolute())
    assert results["train"]["steps"] == 4 and results["splits"]["test"]["from_the_wheel"] == 100
    assert not cloud.resources()
