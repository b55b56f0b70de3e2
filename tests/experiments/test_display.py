import logging
from types import SimpleNamespace

from compgen.experiments import display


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
