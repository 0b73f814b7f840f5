"""A plain install detects, crops and blurs. Everything else says how to install what it lacks."""

import json
import shlex
import subprocess
import sys

import pytest

MODULES_OF_EXTRAS = "av distributed jinja2 joblib matplotlib onnxruntime pillow_heif scipy sklearn torch yaml".split()

PLAIN_COMMANDS = ["detect a.jpg --draw drawn", "crop a.jpg -o crops", "blur a.jpg -o blurred", "models"]
PLAIN_COMMANDS += ["blur a.jpg --review review.html"]
EXTRA_OF_COMMAND = {
    "train a.csv -o a.model": "train",
    "evaluate a.csv": "train",
    "study fasel --data . -o study": "train",
    "rebuild face-svm --data . -o a.model": "train",
    "models face-svm --report a.html": "train",
    "blur a.mp4 -o blurred": "video",
    "detect a.jpg --cluster tcp://127.0.0.1:1": "cluster",
}

SCRIPT = f"""
import contextlib, io, json, pathlib, sys
sys.modules.update(dict.fromkeys({MODULES_OF_EXTRAS}))  # Importing any of them now fails.
import facesieve.cli

outcomes = {{}}
for command in {[*PLAIN_COMMANDS, *EXTRA_OF_COMMAND]}:
    sys.argv[1:] = command.split()
    with contextlib.redirect_stderr(io.StringIO()) as messages:
        try:
            facesieve.cli.main()
        except SystemExit as stopped:
            outcomes[command] = stopped.code, messages.getvalue()
try:
    facesieve.train("a.csv")
except facesieve.FacesieveError as error:
    outcomes["facesieve.train"] = str(error)
pathlib.Path("outcomes.json").write_text(json.dumps(outcomes))
"""


@pytest.fixture(scope="module")
def outcomes(portrait, tmp_path_factory):
    """The exit status and messages of each command, from one process in which no extra can be imported."""
    folder = tmp_path_factory.mktemp("plain")
    portrait.save(folder / "a.jpg")
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=folder, check=True)
    return json.loads((folder / "outcomes.json").read_text())


def suggested_command(message):
    return shlex.split(message.partition("in your clone of facesieve, run: ")[2].replace("\\", "\\\\"))


@pytest.mark.parametrize("command", PLAIN_COMMANDS)
def test_a_plain_install_is_enough(outcomes, command):
    status, messages = outcomes[command]
    assert status == 0, messages


@pytest.mark.parametrize(("command", "extra"), EXTRA_OF_COMMAND.items())
def test_a_command_prints_the_line_that_installs_its_extra(outcomes, command, extra):
    status, messages = outcomes[command]
    assert (status, len(messages.splitlines())) == (1, 1)
    assert suggested_command(messages) == [sys.executable, "-m", "pip", "install", f".[{extra}]"]


def test_training_from_python_gives_the_same_line(outcomes):
    assert suggested_command(outcomes["facesieve.train"]) == [sys.executable, "-m", "pip", "install", ".[train]"]
