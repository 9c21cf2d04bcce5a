"""Real ``jaxdgp`` processes, alone or as hosts on loopback, and watching what they write."""

import json
import time

from jaxdgp.results.rows import read_results
from tests.support import free_port, start_python


def start(command, devices=1):
    return start_python("-m", "jaxdgp", *command, devices=devices)


def start_hosts(*commands, devices=2):
    """A process for each command. An explicit coordinator switches cluster detection off."""
    shared = [f"--coordinator=127.0.0.1:{free_port()}", f"--num-processes={len(commands)}"]
    return [
        start([*command, *shared, f"--process-id={index}"], devices)
        for index, command in enumerate(commands)
    ]


def checkpoints(folder):
    return sorted(path.stem for path in (folder / "checkpoints").glob("*.json"))


def wait_for(condition, process):
    deadline = time.monotonic() + 600
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        assert time.monotonic() < deadline
        time.sleep(0.005)


def history(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def results(folder):
    return {(row.metric, row.slice): row.value for row in read_results(folder / "results.csv")}
