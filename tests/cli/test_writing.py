"""What commands may replace, shown on the stored traces."""

import os
import shutil
import subprocess
from pathlib import Path

import h5py
import pandas as pd
import pytest
import typer
from runs import command, progress_of

from gpusampler.cli.app import app, run
from gpusampler.data.output import check_output
from gpusampler.data.simulate import simulate_results

FIXTURES = Path(__file__).parents[1] / "trace/fixtures"
TABLES = ["shifts", "sex-gap", "peak-ages", "clusters", "cluster-curves", "densities", "fairness"]
TABLES += ["centiles"]
# A command that writes to -o belongs here. If its second run is refused, `own_output` lacks its table.
LINES = [
    *(f"table fair.h5 --of {name}" for name in TABLES),
    *(f"patterns pacing.h5 --by {name}" for name in ("segment", "group", "course", "runner")),
    "standards fair.h5",
    "awards fair.h5 town.csv",
    "score fair.h5 town.csv --by row",
    "compare fair.h5 fair.h5 town.csv",
    *(f"simulate {model}.h5" for model in ("fair", "pacing", "forecast")),
    "grade fair.h5 town.csv",
    "grade fair.h5 --time 3:41:00 --sex F --age 52",
    "predict forecast.h5 town.csv --at half",
    "arrivals forecast.h5 town.csv --clock 2:30:00",
    "patterns pacing.h5 --finish 4:00:00 --by mile",
    "places places.h5",
    "places places.h5 --geojson",
    "report places.h5",
]


@pytest.fixture
def files():
    for model in ("fair", "pacing", "forecast", "places"):
        shutil.copy(FIXTURES / f"format-1-{model}.h5", f"{model}.h5")
    simulate_results(60, splits=True).to_csv("town.csv", index=False)


@pytest.mark.parametrize("line", LINES)
def test_a_command_replaces_its_own_output_and_no_results(line, files, capsys):
    shutil.copy("town.csv", "results.csv")
    assert run([*line.split(), "-o", "results.csv"]) == 2
    assert "results.csv exists" in capsys.readouterr().err
    assert Path("results.csv").read_bytes() == Path("town.csv").read_bytes()
    Path("out").touch()
    assert run([*line.split(), "-o", "out"]) == 0
    assert Path("out").stat().st_size
    check_output("out")


def test_every_command_with_an_output_is_listed():
    run(["--help"])  # which registers them
    commands = typer.main.get_command(app).commands
    writers = {name for name, each in commands.items() if any("-o" in option.opts for option in each.params)}
    assert writers - {line.split()[0] for line in LINES} == {"batch", "demo", "fit"}  # tested with their runs


def test_graded_results_that_were_fitted_are_kept(files, capsys):
    for _ in range(2):
        assert run(["grade", "fair.h5", "town.csv", "-o", "graded.csv"]) == 0
    before = Path("graded.csv").read_bytes()
    options = "--model addp --device cpu --threads 1 --chains 2 --warmup 4 --draws 4"
    assert run(f"fit graded.csv -o again.h5 {options}".split()) == 3
    for line in ("grade again.h5 town.csv", "table again.h5", "table fair.h5", "report places.h5"):
        capsys.readouterr()
        assert run([*line.split(), "-o", "graded.csv"]) == 2
        assert "choose another output file" in capsys.readouterr().err
    assert Path("graded.csv").read_bytes() == before


def test_force_replaces_only_traces(cli, refused):
    Path("results.csv").write_text("sex,age,time")
    with h5py.File("other.h5", "w") as file:
        file["precious"] = [1, 2]
    for name in ("results.csv", "other.h5"):
        before = Path(name).read_bytes()
        refused(f"fit TOY -o {name} --force", "is not a trace")
        assert Path(name).read_bytes() == before
    Path("empty.h5").touch()
    Path("cut.h5").write_bytes((FIXTURES / "format-1-fair.h5").read_bytes()[:20_000])
    for name, force in (("empty.h5", ""), ("cut.h5", "--force")):
        cli(f"fit TOY -o {name} --draws 3 {force}")
        assert progress_of(name).draws == 3


def test_a_closed_pipe_does_not_end_a_fit():
    reader, writer = os.pipe()
    os.close(reader)
    line = "fit values.txt --model toy --device cpu --threads 1 -o run.h5"
    with command(*line.split(), stdout=writer, stderr=subprocess.STDOUT) as child:
        os.close(writer)
        assert child.wait() == 0
    assert progress_of("run.h5").converged


def test_a_users_identifier_is_not_read_as_a_number(capsys):
    fixes = {"uid": ["007", "7"] * 2, "time": [0, 0, 900, 900], "lat": [10, 20] * 2, "lon": 5}
    pd.DataFrame(fixes).to_csv("gps.csv", index=False)
    options = "--model places --device cpu --chains 1 --warmup 2 --draws 2 --force"
    for user, latitude in (("007", "10"), ("7", "20")):
        assert run(f"fit gps.csv -o gps.h5 {options} --option user={user}".split()) == 3
        assert run(["places", "gps.h5"]) == 0
        assert capsys.readouterr().out.splitlines()[1].startswith(f"1,{latitude},5,")
