"""`cgen job`."""

import json
import time
from pathlib import Path

import pytest

from compgen.launch import jobs

WAITS = """
    print("hello from", worker, flush=True)
    (out / "metrics.jsonl").write_text("{}")
    (cloud.root / f"waiting-{worker}").touch()
    while not (cloud.root / "go").exists():
        time.sleep(0.01)
    print("bye", flush=True)
    finish()
"""


def await_file(path):
    for _ in range(6000):
        if path.exists():
            return
        time.sleep(0.01)
    raise TimeoutError(path)


def test_coming_back_to_a_detached_job(cloud, launch, cgen):
    cloud.program(WAITS)
    outcome = launch("--detach")
    assert (outcome.status, outcome.out) == (0, "job\n")
    await_file(cloud.root / "waiting-0")
    status = cgen("job", "status", "job").out
    assert status.startswith("job: running\n") and "its TPU costs money" in status
    assert cgen("job", "logs", "job").out == "hello from 0\n"
    assert cgen("job", "fetch", "job", "--to", "early").status == 0
    assert [path.name for path in Path("early").glob("[!.]*")] == ["metrics.jsonl"]
    assert "same --out" in launch("--name", "twin").err

    (cloud.root / "go").touch()
    assert cgen("job", "logs", "job", "--follow").out == "hello from 0\nbye\n"
    assert json.loads(cgen("job", "status", "job", "--json").out)["state"] == "finished"
    assert cgen("job", "stop", "job").status == 0
    assert Path("out/results.json").exists() and not cloud.resources()
    assert jobs.load("job").state == "finished"
    assert cgen("job", "logs", "job").out == "hello from 0\nbye\n"
    assert cgen("job", "fetch", "job").out == f"{Path.cwd()}/out\n"
    assert cgen("job", "status").out.splitlines()[1].split()[:3] == ["job", "finished", "-"]


def test_follow_restarts_a_job_that_was_preempted_unattended(cloud, launch, cgen):
    cloud.program(WAITS)
    launch("--tpu", "v4-16", "--spot", "--detach", out="gs://bucket/run")
    await_file(cloud.root / "waiting-0")
    await_file(cloud.root / "waiting-1")
    cloud.preempt("job", "PREEMPTED")
    assert "job: interrupted" in cgen("job", "status", "job").out
    (cloud.root / "go").touch()
    assert cgen("job", "follow", "job").status == 0 and not cloud.resources()
    assert cgen("job", "logs", "job", "--worker", "1").out == "hello from 1\nbye\n"


def test_a_busy_tpu_is_refused_and_its_job_left_running(cloud, launch, cgen):
    cloud.add_node("mine", "v4-8")
    cloud.program("train()")
    launch("--existing", "mine", "--detach")
    await_file(cloud.root / "training")
    second = launch("--existing", "mine", "--name", "second", out="other")
    assert second.status == 1 and "Another job is using this TPU" in second.err
    assert len(cloud.groups()) == 1
    assert cgen("job", "stop", "job").status == 0
    assert Path("out/saved").exists() and not cloud.groups() and cloud.resources() == ["mine"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["logs"], "Name a job"),
        (["stop", "../job"], "Unknown job"),
        (["status", "--keep"], "--keep goes with `cgen job stop`"),
        (["status", "later"], "Upgrade compgen"),
        (["status", "broken"], "damaged"),
    ],
)
def test_mistakes(cloud, cgen, words, message):
    for name, record in (("later", {"format": jobs.FORMAT + 1}), ("broken", {"format": 1})):
        (jobs.jobs_dir() / name).mkdir(parents=True)
        (jobs.jobs_dir() / name / "job.json").write_text(json.dumps(record))
    outcome = cgen("job", *words)
    assert outcome.status == 2 and message in outcome.err
