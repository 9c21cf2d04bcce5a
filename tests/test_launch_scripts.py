"""The launch scripts, against stand-ins for the schedulers that print what they were given."""

import os
import shlex
import subprocess

import pytest

from jaxdgp.cli.main import main
from tests.support import ROOT

FLAGS = ["--config=digits", "--workdir=my runs"]


@pytest.mark.parametrize(
    ("script", "arguments", "expected"),
    [
        ("slurm_job.sbatch", ["train", *FLAGS], ["train", *FLAGS, "--distributed"]),
        ("slurm_array.sbatch", FLAGS, ["study", *FLAGS, "--shard=2/7"]),
        ("tpu_pod.sh", ["pod", "zone", "study", *FLAGS], ["study", *FLAGS, "--distributed"]),
    ],
)
def test_a_script_starts_a_valid_command(script, arguments, expected, tmp_path):
    for name in ("srun", "gcloud"):
        (tmp_path / name).write_text("#!/bin/sh\nprintf '%s\\n' \"$@\"\n")
        (tmp_path / name).chmod(0o755)
    environment = {"SLURM_ARRAY_TASK_ID": "2", "SLURM_ARRAY_TASK_COUNT": "7"}
    environment["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    command = ["bash", ROOT / "experiments" / "launch" / script, *arguments]
    given = subprocess.check_output(command, env=environment, text=True).splitlines()
    if script == "tpu_pod.sh":
        given = shlex.split(given[-1].removeprefix("--command="))
    assert given[0].endswith("jaxdgp")
    assert given[1:] == expected
    # Printing the config checks the flags, and stops before any host is looked for.
    assert main([*expected, "--print-config"]) == 0
