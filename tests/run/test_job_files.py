"""What a job file means."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from runs import TESTS

from gpusampler.core.errors import InputError
from gpusampler.data.sources import expand_sources
from gpusampler.run.jobs.plan import read_jobs


def jobs_of(text, folder="."):
    path = Path(folder, "jobs.toml")
    path.write_text(text, "utf-8")
    return {job.name: job for job in read_jobs(path)}


def test_jobs_multiply_with_the_grids_and_override_what_is_shared():
    jobs = jobs_of("""
        output = "out"
        files = "nyc.csv"
        holdout = 0.2
        priors.nu = 8
        columns.finish = 3
        [grid]
        model = ["addp", "fair"]
        [[job]]
        name = "New York"
        grid.priors.alpha_rate = [0.1, 10]
        [[job]]
        files = ["uk/london-2015.csv.gz"]
        model = "h-addp"
        draws = 50
        grid.fold = [0, 1]
    """)
    assert list(jobs) == [
        "New-York_addp_alpha_rate-0.1",
        "New-York_addp_alpha_rate-10",
        "New-York_fair_alpha_rate-0.1",
        "New-York_fair_alpha_rate-10",
        "uk-london-2015_h-addp_fold-0",
        "uk-london-2015_h-addp_fold-1",
    ]
    first, *_, last = jobs.values()
    assert (first.request.priors, first.columns, first.draws) == (
        {"nu": 8, "alpha_rate": 0.1},
        {"finish": "3"},
        None,
    )
    assert (last.request.model, last.request.holdout, last.request.fold, last.draws) == ("h-addp", 0.2, 1, 50)
    assert last.trace == Path.cwd() / "out" / "uk-london-2015_h-addp_fold-1.h5"


def test_the_documented_job_file_makes_the_documented_jobs():
    page = (TESTS.parent / "docs" / "clusters.md").read_text("utf-8")
    jobs = jobs_of(page.split("```toml")[1].split("```")[0])
    assert len(jobs) == 14
    assert all(
        name in jobs and f"`{name}.h5`" in page for name in ("nyc_fair_fold-1", "boston_h-addp_alpha_rate-1")
    )


def test_names_survive_a_longer_or_reordered_grid():
    before = jobs_of('files = "a.csv"\n[grid]\nseed = [1]\nchains = [4]')
    assert before.keys() < jobs_of('files = "a.csv"\n[grid]\nchains = [8, 4]\nseed = [0, 1]').keys()


def test_long_names_are_cut_and_stay_distinct():
    years = [f"zürich-marathon-{year}.csv" for year in range(2000, 2020)]
    names = [job.trace.name for job in read_jobs({"grid": {"files": [years, years[:-1]]}})]
    assert len(set(names)) == 2
    assert max(len(name.encode()) for name in names) < 128


def test_paths_and_patterns_start_from_the_job_file_even_with_a_byte_order_mark():
    folder = Path("runs [1]").absolute()
    folder.mkdir()
    for name in ("a1.csv", "a2.csv", "b.csv"):
        (folder / name).touch()
    (job,) = jobs_of('\ufefffiles = ["a*.csv", "b.csv"]\r\n', folder).values()
    assert expand_sources(job.files) == [folder / name for name in ("a1.csv", "a2.csv", "b.csv")]
    assert job.trace == folder / "fits" / "fit.h5"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("files = ", "is not TOML"),
        ("", "no `files`"),
        ("files = 3", "files takes text"),
        ('files = "a"\nseeds = [1, 2]', "unknown key 'seeds'"),
        ('files = "a"\nseed = [1, 2]', "seed must be a whole number"),
        ('files = "a"\nmodel = ["addp"]', "unknown model"),
        ('files = "a"\npriors = 3', "priors is a table"),
        ('files = "a"\nmax_time = "1h"', "`max_time` must be a finite number"),
        ('files = "a"\n[grid]\nseed = 1', "seed in a grid takes a list"),
        ('files = "a"\n[grid]\nmodel = ["addp", "nope"]', "job nope: unknown model"),
        ('files = "a"\n[grid]\nseed = [1, 1]', "two jobs would be written to seed-1.h5"),
        ('files = "a"\n[[job]]\nname = "A"\n[[job]]\nname = "a"', "two jobs"),
        ('[job]\nfiles = "a"', "double brackets"),
        ('[[job]]\nfiles = "a"\noutput = "b"', "`output` belongs at the top"),
    ],
)
def test_a_bad_job_file_is_refused_before_any_job_starts(refused, text, cause):
    Path("jobs.toml").write_text(text)
    refused("batch jobs.toml", cause)


def test_the_table_never_replaces_an_input(refused):
    Path("jobs.toml").write_text('files = ["missing.csv", "val*.txt"]')
    refused("batch jobs.toml -o values.txt", "is an input")
    refused("batch jobs.toml -o jobs.toml", "is an input")
    refused("batch absent.toml", "absent.toml: no such file")


def test_gpus_are_those_that_the_job_was_allotted(monkeypatch):
    from gpusampler.run.jobs.local import visible_gpus

    runtime = SimpleNamespace(getDeviceCount=lambda: 2)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=SimpleNamespace(runtime=runtime)))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert (visible_gpus("auto"), visible_gpus("cpu")) == (["0", "1"], [])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,GPU-ab12")
    assert visible_gpus("cuda") == ["5", "GPU-ab12"]
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert visible_gpus("auto") == []
    with pytest.raises(InputError, match="cannot use the cuda device"):
        visible_gpus("cuda")
