import pytest

from compgen.errors import UserError
from compgen.records.log import TrainingLog
from compgen.records.saved_run import SavedRun


def add(log, step):
    log.add({"step": step, "loss": 1.0})
    log.flush()


def test_a_reader_that_keeps_the_log_open_sees_each_new_row(tmp_path):
    log = TrainingLog(SavedRun(tmp_path), lambda row: True)
    add(log, 1)
    with (tmp_path / "metrics.jsonl").open() as file:
        assert '"step": 1' in file.read()
        add(log, 2)
        assert file.read().startswith('{"step": 2')


def test_a_row_that_a_kill_cut_short_is_passed_over_and_lost_steps_go(tmp_path):
    folder = SavedRun(tmp_path)
    rows = "".join(f'{{"step": {step}, "loss": 2.0, "time": 0}}\n' for step in (1, 2))
    folder.metrics.write_text(rows + '{"step": 3, "lo')
    assert [row["step"] for row in folder.read_metrics()] == [1, 2]
    add(TrainingLog(folder, lambda row: row["step"] < 2), 2)
    assert [(row["step"], row["loss"]) for row in folder.read_metrics()] == [(1, 2), (2, 1)]
    folder.metrics.write_text('{"step": 3, "lo\n' + rows)
    with pytest.raises(UserError, match="damaged at line 1"):
        folder.read_metrics()
