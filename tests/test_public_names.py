"""What a Python user sees: typed names, and messages in Python's own spelling."""

import ast
import inspect
import re
from pathlib import Path

import pytest
from mypy import api

import gpusampler
from gpusampler.cli.app import run
from gpusampler.data.simulate import simulate_results

PACKAGE = Path(gpusampler.__file__).parent


def test_a_type_checker_sees_every_public_name(tmp_path):
    assert {"fit", "DPCluster", "InputError", "SamplingError", "UnconvergedWarning"} <= {*gpusampler.__all__}
    program = "import gpusampler\n" + "".join(f"reveal_type(gpusampler.{x})\n" for x in gpusampler.__all__)
    (tmp_path / "use.py").write_text(program)
    # The libraries' own types take mypy half a minute, and play no part.
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nmypy_path = {PACKAGE.parent}\ncache_dir = {tmp_path}\nno_site_packages = True\n"
        "ignore_missing_imports = True\n[mypy-gpusampler.*]\nignore_errors = True\n"
    )
    output, _, status = api.run(["--config-file", str(tmp_path / "mypy.ini"), str(tmp_path / "use.py")])
    assert status == 0, output
    for name, seen in zip(gpusampler.__all__, re.findall('Revealed type is "(.*)"', output), strict=True):
        value = getattr(gpusampler, name)
        assert seen.startswith(("def (", "Overload(")), f"{name} is {seen}"
        if inspect.isfunction(value):
            assert all(f"{parameter}: " in seen for parameter in inspect.signature(value).parameters), name


@pytest.mark.parametrize(
    ("options", "flags", "keyword", "flag"),
    [
        ({"chains": 1}, "--chains 1", "`draws`", "--draws"),
        ({"max_time": -1}, "--max-time -1", "`max_time`", "--max-time"),
        ({"chains_per_launch": 0}, "--chains-per-launch 0", "`chains_per_launch`", "--chains-per-launch"),
    ],
)
def test_an_error_names_the_keyword_in_python_and_the_flag_in_a_command(
    options, flags, keyword, flag, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    simulate_results(50).to_csv("race.csv", index=False)
    assert run(f"fit race.csv -o fit.h5 --device cpu {flags}".split()) == 2
    assert flag in capsys.readouterr().err
    with pytest.raises(gpusampler.InputError, match=keyword) as raised:
        gpusampler.fit("race.csv", device="cpu", **options)
    assert "--" not in str(raised.value)


def test_only_the_command_line_spells_out_a_flag():
    """Elsewhere `option` does, unless the text quotes a whole command."""
    found = []
    for path in PACKAGE.rglob("*.py"):
        if path.parent.name == "cli" or path.name == "spelling.py":
            continue
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
        found += [
            f"{path.name}: {text}"
            for text in texts
            if isinstance(text, str) and re.search(r"\w\W* --[a-z]", text) and "gpusampler " not in text
        ]
    assert not found
