"""The launch scripts, against stand-ins for the schedulers that print what they were given."""

import os
import re
import shlex
import subprocess

import pytest

from jaxdgp.cli.main import main
from tests.support import ROOT

FLAGS = ["--config=digits", "--workdir=my runs"]


def launch(script, arguments, folder, status=0):
    path = ROOT / "experiments" / "launch" / script
    for name, code in (("srun", status), ("gcloud", status), ("scontrol", 0)):
        (folder / name).write_text(f"#!/bin/sh\nprintf '%s\\n' \"$@\"\nexit {code}\n")
        (folder / name).chmod(0o755)
    asked = dict(re.findall(r"#SBATCH --([\w-]+)=(.*)", path.read_text()))
    slurm = {"ARRAY_TASK_ID": "2", "ARRAY_TASK_COUNT": "7", "ARRAY_JOB_ID": "50", "JOB_ID": "53"}
    slurm["CPUS_PER_TASK"] = asked.get("cpus-per-task", "")
    environment = {f"SLURM_{name}": value for name, value in slurm.items()}
    environment["PATH"] = f"{folder}:{os.environ['PATH']}"
    command = ["bash", path, *arguments]
    ended = subprocess.run(command, env=environment, text=True, capture_output=True, check=False)
    assert ended.returncode == status
    return ended


@pytest.mark.parametrize(
    ("script", "arguments", "expected"),
    [
        ("slurm_job.sbatch", ["train", *FLAGS], ["train", *FLAGS, "--distributed"]),
        ("slurm_array.sbatch", FLAGS, ["study", *FLAGS, "--shard=2/7"]),
        ("tpu_pod.sh", ["pod", "zone", "study", *FLAGS], ["study", *FLAGS, "--distributed"]),
    ],
)
def test_a_script_starts_a_valid_command(script, arguments, expected, tmp_path):
    given = launch(script, arguments, tmp_path).stdout.splitlines()
    if script != "tpu_pod.sh":
        assert given.pop(0) == "--cpus-per-task=8"
    if script == "tpu_pod.sh":
        given = shlex.split(given[-1].removeprefix("--command="))
    assert given[0].endswith("jaxdgp")
    assert given[1:] == expected
    # Printing the config checks the flags, and stops before any host is looked for.
    assert main([*expected, "--print-config"]) == 0


@pytest.mark.parametrize("status", [0, 1, 143])
@pytest.mark.parametrize(
    ("script", "job"), [("slurm_job.sbatch", "53"), ("slurm_array.sbatch", "50_2")]
)
def test_only_a_job_that_saved_on_sigterm_requeues_itself(script, job, status, tmp_path):
    printed = launch(script, FLAGS, tmp_path, status).stdout
    assert printed.endswith(f"requeue\n{job}\n") == (status == 143)
