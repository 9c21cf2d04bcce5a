import logging

from jaxdgp import progress


def test_the_time_left_leaves_out_what_is_done_only_once(monkeypatch, caplog):
    # Twenty minutes of frozen features, and then a minute a run.
    clock = iter([0, 1260, 1320, 1380])
    monkeypatch.setattr(progress, "time", type("Time", (), {"monotonic": lambda: next(clock)}))
    with caplog.at_level(logging.INFO), progress.progress("Study", 10, "run") as advance:
        for _ in range(3):
            advance(1)
    assert caplog.messages == [
        "Study: run 1 of 10",
        "Study: run 2 of 10, 08:00 left",
        "Study: run 3 of 10, 07:00 left",
    ]
