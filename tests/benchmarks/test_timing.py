"""On a clock of the test's own, so that no result depends on the machine's speed."""

import types

import pytest

from jaxdgp import timing


def test_works_take_turns_and_their_first_call_is_not_timed(monkeypatch):
    now, calls = [0.0], []
    clock = types.SimpleNamespace(perf_counter=lambda: now[0], sleep=lambda seconds: None)
    monkeypatch.setattr(timing, "time", clock)

    def work(name, seconds, units):
        def call():
            calls.append(name)
            now[0] += seconds.pop(0)
            return units

        return call

    works = {"a": work("a", [99, 2, 4, 6], 2), "b": work("b", [99, 3, 0.25, 0.25, 30], 1)}
    ours, other = timing.alternate(works, 3).values()
    assert "".join(calls) == "ab" + "ab" + "abb" + "ab"
    assert timing.spread("s", ours.seconds) == {"s": 2, "s_min": 1, "s_max": 3}
    expected = {"speed": 3, "speed_min": 0.125, "speed_max": 10}
    assert timing.speed_against(ours, other) == pytest.approx(expected)
