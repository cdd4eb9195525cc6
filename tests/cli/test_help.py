"""What --help shows."""

import re
import shlex

import pytest
from typer.main import get_command

from gpusampler.cli.app import app, run
from gpusampler.cli.help import EXAMPLES


@pytest.fixture
def commands(capsys):
    assert run(["--help"]) == 0
    return get_command(app).commands, capsys.readouterr().out


def test_every_command_is_listed_under_a_job(commands):
    commands, text = commands
    assert sorted(re.findall(r"^  ([a-z]+)  ", text, re.M)) == sorted(commands)
    assert "Other:" not in text and text.index("grade") < text.index("Fit a model:") < text.index("  resume")


def test_every_command_shows_its_options_and_examples_that_parse(commands, capsys):
    for name, command in commands[0].items():
        assert run([name, "-h"]) == 0
        text = capsys.readouterr().out
        assert not re.search(r"<\w+.*>|[{}]", text)
        assert all(flag in text for each in command.params for flag in each.opts if flag.startswith("-"))
        for example in EXAMPLES[name]:
            assert f"  gpusampler {name} {example}\n" in text
            command.make_context(name, shlex.split(example))


def test_a_flag_shows_no_value(capsys):
    run(["fit", "--help"])
    text = capsys.readouterr().out
    assert re.search(r"--force +Replace", text) and re.search(r"--seed N +The same", text)
    assert text.startswith("Usage: gpusampler fit FILE... -o FIT.h5 [OPTIONS]")
