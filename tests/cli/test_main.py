import json

import pytest

from jaxdgp.cli.main import main
from tests.support import finish, start_python, tiny_command


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--config=digit"], "Did you mean 'digits'"),
        (["--config=digits:ermm"], "Choices: "),
        (["--config=digits", "--config.train.epoch=1"], "train.epochs"),
        (["--config=digits", "--config.data.targets=north"], "north"),
        (["--config=digits", "--config.data.targets=15"], "15"),
        (["--config=digits", "--config.data.per_domain=99999"], "data.per_domain"),
        (["--config=digits", "--config.parallel.devices_per_run=3"], "must divide"),
        (["--config=digits", "--config.train.domains_per_step=9"], "from 1 to 5"),
        (["--config=digits", "--coordinator=127.0.0.1:1"], "together"),
        (["--config=digits", "--epochs=3"], "--epochs=3"),
        ([], "--config is missing"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_writes_nothing(arguments, words, tmp_path, capsys):
    assert main(["train", *arguments, f"--workdir={tmp_path / 'run'}"]) == 2
    output, messages = capsys.readouterr()
    assert messages.count("error: ") == 1
    assert words in messages.splitlines()[-1]
    assert not output
    assert not (tmp_path / "run").exists()


def test_a_folder_that_cannot_be_written_exits_2(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert main(tiny_command(tmp_path / "file" / "run")) == 2
    assert "Choose another --workdir" in capsys.readouterr().err


def test_a_failed_run_exits_1(tmp_path, capsys):
    assert main(tiny_command(tmp_path, optim__learning_rate=1e30)) == 1
    assert "at step 2" in capsys.readouterr().err


def test_overrides_follow_absl(capsys):
    flags = ["--config.train.epochs", "7", "--config.report.examples", "--config.data.targets=(0,)"]
    assert main(["train", "--config", "digits:irm", *flags, "--print-config"]) == 0
    config = json.loads(capsys.readouterr().out)
    assert (config["train"]["epochs"], config["report"]["examples"]) == (7, True)
    assert (config["data"]["targets"], config["method"]["name"]) == (["0"], "irm")


def test_help_and_list_import_nothing_heavy():
    program = """
import contextlib, sys
from jaxdgp.cli.main import main
names = "train study audit predict report bench".split()
for command in ([], *([name, "--help"] for name in names)):
    with contextlib.suppress(SystemExit):
        main(command)
assert main(["list"]) == 0
assert not {"jax", "pandas", "matplotlib", "sklearn", "scipy", "torch"} & set(sys.modules)
"""
    output, _ = finish(start_python("-c", program))
    for name in ("perfect_match", "rotated_mnist_lenet", "lenet_leave_one_out", "resnet18"):
        assert f"  {name} " in output
