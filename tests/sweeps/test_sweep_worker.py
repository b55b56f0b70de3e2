"""Sweeps with their real worker, which is crashed, killed and stopped."""

import signal
import statistics

import filelock
import pytest

from compgen.records.saved_run import SavedRun
from tests import processes
from tests.reports.made_runs import read_csv
from tests.runs.test_hosts import cluster, expect

STEPS = 60


@pytest.fixture(scope="module")
def study(tiny_t5, tiny_task, tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "study.gin"
    path.write_text(f"""
Sweep.tasks = [{str(tiny_task)!r}]
Sweep.models = [{str(tiny_t5)!r}]
Sweep.seeds = [0, 1, 2]
Train.steps = {STEPS}
Train.batch_size = 8
Train.dropout = 0.1
Optimizer.learning_rate = 0.01
Saving.log_every = 1
Validation.every = 20
Evaluation.splits = ["test"]
Evaluation.max_output_tokens = 24
""")
    return path


def runs(out):
    return [SavedRun(path) for path in sorted(out.glob("*/*/*/seed*"))]


def losses(run):
    return [row["loss"] for row in run.read_metrics() if "loss" in row]


@pytest.fixture(scope="module")
def unbroken(study, tmp_path_factory):
    out, log = (tmp_path_factory.mktemp(name) for name in ("unbroken", "log"))
    environment = {"JAX_LOG_COMPILES": "1"}
    with processes.start(["sweep", study, "--out", out], log / "log", environment) as process:
        assert process.wait(600) == 0, (log / "log").read_text()
    return out, (log / "log").read_text()


def assert_like(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert len(losses(one)) == STEPS
        assert losses(one) == pytest.approx(losses(other), rel=1e-3)
        assert one.read_predictions("test") == other.read_predictions("test")


def test_cells_train_together_and_are_reported(cgen, study, unbroken):
    out, log = unbroken
    assert log.count("Compiling jit(train)") == 1
    assert [run.read_results()["train"]["group_size"] for run in runs(out)] == [3, 3, 3]
    assert [row["steps"] for row in read_csv(out / "export/runs.csv")] == [str(STEPS)] * 3
    assert "[3/3] " in log and "/seed2: step 20: validation/exact_match" in log
    assert cgen("sweep", study, "--out", out, "--dry-run").out.count("finished") == 3
    assert (
        cgen("sweep", study, "--out", out / "new", "--dry-run").out.count("group 1 (size 3)") == 3
    )


def test_after_sigterm_and_sigkill_the_results_are_the_same_bit_for_bit(study, unbroken, tmp_path):
    out, log = tmp_path / "out", tmp_path / "log"
    command = ["sweep", study, "--out", out]
    with processes.start(command, log) as process:
        processes.wait_until(lambda: any(out.glob("**/step_20/progress.json")), process, log)
        process.terminate()
        assert process.wait(600) == 75
    assert len({path.parents[2] for path in out.glob("**/progress.json")}) == 3
    assert "The sweep is stopped" in log.read_text()

    with processes.start(command, log) as process:
        processes.wait_until(lambda: any(out.glob("*/*/*/*/checkpoints/step_60")), process, log)
        process.send_signal(signal.SIGKILL)
    for lock in out.glob("**/.lock"):  # The worker holds these until it has ended too.
        with filelock.FileLock(lock, timeout=60):
            pass
    assert not all(run.complete for run in runs(out))

    with processes.start(command, log) as process:
        assert process.wait(600) == 0, log.read_text()
    for one, other in zip(runs(out), runs(unbroken[0]), strict=True):
        assert losses(one) == losses(other)
        assert one.read_results()["splits"] == other.read_results()["splits"]


def test_a_cell_that_kills_the_worker_or_raises_stops_no_other(cgen, study, unbroken, tmp_path):
    (tmp_path / "faults.py").write_text("""
import os, signal
def die(at):
    os.kill(os.getpid(), signal.SIGKILL)
def fail(at):
    raise KeyError("mine")
""")
    variants = {
        name: [f"Run.callbacks = ['{tmp_path}/faults.py:{name}']"] * (name != "good")
        for name in ("die", "fail", "good")
    }
    flags = ["--gin.Sweep.seeds=[0]", f"--gin.Sweep.variants={variants}"]
    outcome = cgen("sweep", study, "--out", tmp_path / "out", *flags)
    die, fail, good, _ = outcome.out.splitlines()
    assert (outcome.status, good.split()[0]) == (1, "finished")
    assert die.startswith("failed") and "SIGKILL" in die and "cgen run --gin_file" in die
    assert fail.startswith("failed") and "KeyError: 'mine'" in fail
    assert_like(runs(tmp_path / "out")[2:], runs(unbroken[0])[:1])


def test_workers_run_side_by_side_divide_the_memory_and_all_save_if_one_is_stopped(
    study, unbroken, tmp_path
):
    (tmp_path / "meet.py").write_text(f"""
import os, pathlib, signal, time
def meet(at):
    here = pathlib.Path({str(tmp_path)!r})
    if not (own := here / f"{{os.getpid()}}.share").exists():
        own.write_text(os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"])
    if (here / "stopping").exists():
        while len(list(here.glob("*.share"))) < 2:
            time.sleep(0.05)
        if own == min(here.glob("*.share")):
            os.kill(os.getpid(), signal.SIGTERM)
        else:
            time.sleep(1)
""")
    out, log, share = tmp_path / "out", tmp_path / "log", {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.5"}
    command = ["sweep", study, "--out", out, "--gin.Sweep.workers=2"]
    command += [f"--gin.Run.callbacks=['{tmp_path}/meet.py:meet']"]
    (tmp_path / "stopping").touch()
    with processes.start(command, log, share) as process:
        assert process.wait(600) == 75, log.read_text()
    assert [path.read_text() for path in tmp_path.glob("*.share")] == ["0.25"] * 2
    assert len({path.parents[2] for path in out.glob("**/progress.json")}) == 3
    assert not any(run.complete for run in runs(out))

    (tmp_path / "stopping").unlink()
    with processes.start(command, log, share) as process:
        assert process.wait(600) == 0, log.read_text()
    assert_like(runs(out), runs(unbroken[0]))


def test_seeds_run_one_after_another_share_their_program_and_print_a_mean(
    study, unbroken, tiny_t5, tiny_task, tmp_path
):
    command = ["run", tiny_task, "--model", tiny_t5, "--gin_file", study, "--seed", 1, "--seeds", 2]
    command += ["--gin.Sweep.group_size=1", "--out", tmp_path / "out"]
    with processes.start(command, tmp_path / "log", {"JAX_LOG_COMPILES": "1"}) as process:
        assert process.wait(600) == 0
    log, found = (
        (tmp_path / "log").read_text(),
        [SavedRun(tmp_path / f"out/seed{n}") for n in (1, 2)],
    )
    assert_like(found, runs(unbroken[0])[1:])
    assert log.count("Compiling jit(train)") == 1
    scores = [run.read_results()["splits"]["test"]["exact_match"] for run in found]
    (row,) = [line.split() for line in log.splitlines() if "exact match" in line]
    assert row[-4:] == [
        f"{x:.1f}" for x in (statistics.mean(scores), statistics.stdev(scores), *scores)
    ]
    assert (tmp_path / "out/report.html").exists()


def test_on_two_hosts_cells_train_on_different_ones_and_one_may_diverge(study, unbroken, tmp_path):
    variants = {"good": [], "wild": ["Optimizer.learning_rate = 1e30"]}
    flags = ["--gin.Sweep.seeds=[0, 1]", f"--gin.Sweep.variants={variants}"]
    with cluster(["sweep", study, "--out", tmp_path / "out", *flags], tmp_path) as hosts:
        expect(hosts, tmp_path, 1)
    log = (tmp_path / "0.log").read_text()
    assert "4 runs together" in log and "runs=4, data=1" in log
    assert log.count("\nfailed ") == 2
    assert_like(runs(tmp_path / "out")[:2], runs(unbroken[0])[:2])
