import logging
from types import SimpleNamespace

from compgen.runs import display
from compgen.sweeps import progress
from compgen.sweeps.jobs import Stepped


def test_the_time_left_does_not_count_a_slow_start(monkeypatch, caplog):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(display, "time", SimpleNamespace(monotonic=lambda: clock.now))
    bar = display.Bar(is_shown=True)
    with caplog.at_level(logging.INFO, "compgen"), bar.phase("step", 1000, done=100):
        for clock.now, step in ((600, 110), (660, 170)):
            bar.show(step, "loss 1")
    assert caplog.messages == [
        "step 110/1000: loss 1",
        "step 170/1000: loss 1, 0:13:50 left",  # 830 steps, at one a second.
    ]


def test_a_sweeps_time_left_falls_while_a_run_is_scored(monkeypatch, caplog):
    clock = SimpleNamespace(now=0.0)
    for module in (display, progress):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    bar = progress.SweepBar()
    reports = ((70, "step", 1), (700, "step", 10), (800, "decoding", 1), (900, "decoding", 1))
    with bar.phase("a run that hardly trains, and says nothing of the next", {"brief": 1.0}):
        clock.now = -100
        bar.begin(["brief"])
        clock.now = -90
        bar.stepped("brief", Stepped("step", 1, 1, ()))
        clock.now = 0
        bar.ended("brief", "")
    with caplog.at_level(logging.INFO, "compgen"), bar.phase("runs", {"a": 1.0, "b": 1.0}):
        bar.begin(["a"])
        for clock.now, title, done in reports:
            bar.stepped("a", Stepped(title, done, 10, ()))
    # Each run is expected to take 1,000 seconds, of which 700 are training.
    left = [message.split(", ")[-1] for message in caplog.messages[-3:]]
    assert left == ["0:21:40 left", "0:20:00 left", "0:18:20 left"]
