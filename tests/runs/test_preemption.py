import json
import random
import signal
import time

import pytest

from jaxdgp.cli.main import main
from tests.runs.processes import checkpoints, history, start, wait_for
from tests.support import assert_close_histories, finish, tiny_command


def assert_same_files(folder, undisturbed):
    for name in ("results.csv", "metrics.jsonl"):
        assert (folder / name).read_bytes() == (undisturbed / name).read_bytes()


@pytest.mark.parametrize("kills", [3, pytest.param(20, marks=pytest.mark.slow)])
def test_a_run_killed_at_any_moment_ends_as_an_undisturbed_one(kills, tmp_path):
    """Each kill follows a checkpoint: at once, in the middle of the next save, or a while after."""
    epochs = 2 * kills
    keys = {"method__match_epochs": epochs, "train__epochs": epochs}
    assert main(tiny_command(tmp_path / "calm", "matchdg", **keys)) == 0
    folder, rng = tmp_path / "killed", random.Random(0)
    command = tiny_command(folder, "matchdg", checkpoint__every_steps=3, **keys)
    marks = [f"step-00-{step:09d}" for step in rng.sample(range(1, 4 * epochs - 9), kills // 2)]
    marks += [
        f"step-01-{step:09d}" for step in rng.sample(range(9, 6 * epochs - 18), (kills - 1) // 2)
    ]
    # The last checkpoint of the first phase, whose successor starts the second.
    marks.append(f"step-00-{(4 * epochs - 1) // 3 * 3:09d}")
    drafts = 0
    for index, mark in enumerate(sorted(marks)):
        floor = max([mark, *(name + "+" for name in checkpoints(folder))])
        process = start(command)
        wait_for(lambda floor=floor: max(checkpoints(folder), default="") >= floor, process)
        if index % 2 == 0:
            wait_for(lambda: any((folder / "checkpoints").glob("*tmp*")), process)
        else:
            time.sleep(rng.uniform(0, 0.1))
        process.kill()
        finish(process, -signal.SIGKILL)
        drafts += any((folder / "checkpoints").glob("*tmp*"))
    assert drafts, "no kill fell within a save"
    assert "resumes at step" in finish(start(command))[1]
    assert_same_files(folder, tmp_path / "calm")
    assert checkpoints(folder) == ["model"]


def test_signals_save_and_exit_and_the_run_resumes_on_other_devices(tmp_path):
    assert main(tiny_command(tmp_path / "calm", "irm", train__epochs=40)) == 0
    folder = tmp_path / "stopped"
    command = tiny_command(folder, "irm", train__epochs=40, checkpoint__every_steps=10)
    for number, devices in ((signal.SIGTERM, 1), (signal.SIGINT, 2)):
        before, process = checkpoints(folder), start(command, devices)
        wait_for(lambda before=before: checkpoints(folder) > before, process)
        seen = checkpoints(folder)[-1]
        process.send_signal(number)
        messages = finish(process, 128 + number)[1]
        assert "Progress is saved" in messages
        assert "Traceback" not in messages
        assert checkpoints(folder)[-1] > seen
        assert json.loads((folder / "run.json").read_text())["status"] == "interrupted"
    assert main(tiny_command(folder, "irm", train__epochs=40)) == 0
    assert_close_histories(history(folder), history(tmp_path / "calm"))
