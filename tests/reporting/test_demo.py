"""`demo`."""

import numpy as np
import pytest
from bs4 import BeautifulSoup

import gpusampler
from gpusampler.cli.app import run
from gpusampler.data.simulate import simulate_results, true_shift_min


def test_the_demo_converges_and_reports_the_truth(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run(["demo", "--device", "cpu"]) == 0
    assert (tmp_path / "demo.html").as_uri() in capsys.readouterr().err
    page = BeautifulSoup((tmp_path / "demo.html").read_text(encoding="utf-8"), "html.parser")
    assert "Not converged" not in page.text and "The fit has converged" in page.text
    assert page.h1.text.startswith("Men are fastest at")
    facts = {name.text: name.find_next("b").text for name in page.header.find_all("dt")}
    assert abs(int(facts["Fastest age, men"]) - 28) <= 3
    veterans = float(facts["Men aged 60"].removesuffix(" min"))
    assert veterans == pytest.approx(true_shift_min(np.array("M"), 60), abs=4)


@pytest.mark.parametrize("name", ["mine.csv", "mine.h5"])
def test_the_demo_replaces_no_results_and_no_other_fit(tmp_path, name):
    results, path = simulate_results(50), tmp_path / name
    if path.suffix == ".csv":
        results.to_csv(path)
    else:
        gpusampler.fit(results, path, warmup=2, draws=2, device="cpu")
    before = path.read_bytes()
    assert run(["demo", "-o", str(tmp_path / "mine.html")]) == 2
    assert path.read_bytes() == before and not (tmp_path / "mine.html").exists()


def test_the_demo_needs_a_name_for_a_page(tmp_path, capsys):
    assert run(["demo", "-o", str(tmp_path / "demo.csv")]) == 2
    assert "must end in .html" in capsys.readouterr().err


def test_a_second_demo_takes_up_the_first_ones_results(tmp_path, monkeypatch):
    fitted = []
    monkeypatch.setattr(
        "gpusampler.run.demo.fit", lambda results, *_, **__: fitted.append(results.read_bytes())
    )
    monkeypatch.setattr("gpusampler.run.demo.report", lambda *_, **__: None)
    for _ in range(2):
        gpusampler.demo(tmp_path / "demo.html")
    assert fitted[0] == fitted[1] != b""
