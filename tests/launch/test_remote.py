"""Polls survive what several ssh processes do to one shared stream."""

import json

from compgen.launch import worker
from compgen.launch.remote import read_reports


def test_a_cut_line_loses_no_log_and_repeats_none(tmp_path, monkeypatch, capfd):
    log = bytes(range(256)) * 40
    (tmp_path / "log").write_bytes(log)
    (tmp_path / "place.json").write_text(json.dumps({"index": 1}))
    monkeypatch.setattr(worker, "HERE", tmp_path)
    monkeypatch.setattr(worker, "LOG", tmp_path / "log")

    worker.poll("0", "0,0")
    output = capfd.readouterr().out
    cut = output[:4000] + "\ncompgen 0 state 0 0 deadbeef\n" + output[4000:]
    silent, first = read_reports(cut, [0, 0])
    assert silent.state is None
    assert (first.state, first.log, first.behind) == ("new", log[:2048], True)

    worker.poll("0", "0,2048")
    _, second = read_reports(capfd.readouterr().out * 2, [0, 2048])
    assert first.log + second.log == log and not second.behind
