"""Other tools open a trace as it is, and bad files are told apart."""

import gc
import json
import tracemalloc
from pathlib import Path

import arviz
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from runs import draws_of

import gpusampler
from gpusampler.mcmc import quantities
from gpusampler.run import loop
from gpusampler.trace import reading, storage, writer


@pytest.mark.parametrize("engine", ["h5netcdf", "netcdf4"])
def test_xarray_and_arviz_open_the_file_with_no_conversion(fit, engine):
    ours = fit("run.h5", draws=150)
    with xr.open_datatree("run.h5", engine=engine) as theirs:
        for group in ("posterior", "sample_stats", "snapshots", "constant_data"):
            xr.testing.assert_equal(theirs[group].to_dataset(), ours[group].to_dataset())
        assert theirs["posterior"]["shift_min"].dims == ("chain", "draw", "sex", "age")
        assert theirs["sample_stats"]["accepted"].dtype == bool
        assert list(theirs["snapshots"]["draw"][:3]) == [0, 7, 14]
        assert theirs.attrs["converged"] == theirs["posterior"].attrs["converged"] == ours.attrs["converged"]
        pd.testing.assert_frame_equal(gpusampler.summary(theirs), gpusampler.summary("run.h5"))

    ess = arviz.ess(arviz.from_netcdf("run.h5", engine=engine), var_names=["shift_min"])["shift_min"]
    expected = gpusampler.summary("run.h5").loc["shift_min[F,41]", "ess_bulk"]
    assert float(ess.sel(sex="F", age=41)) == pytest.approx(expected)


def test_the_inputs_come_back_as_they_were_given(fit):
    fit("run.h5", draws=1)
    inputs = reading.inputs_of(gpusampler.open_fit("run.h5"))
    assert inputs["races"].tolist() == ["zürich", "nyc"]
    assert (inputs["flags"].dtype, inputs["count"].shape, inputs["nothing"].shape) == (bool, (), (0, 2))


def test_every_dataset_is_contiguous_and_every_draw_axis_has_a_scale(fit):
    fit("run.h5", draws=10)
    with h5py.File("run.h5") as file:
        datasets = [dataset for group in file.values() for dataset in group.values()]
        assert not any(dataset.chunks for dataset in datasets)
        assert all(len(axis) == 1 for dataset in datasets if not dataset.is_scale for axis in dataset.dims)


def test_summary_gives_the_fixed_names_and_the_known_answer(fit, cli):
    fit("run.h5")
    status, output, _ = cli("summary run.h5 --json")
    facts = json.loads(output)
    assert (status, facts["model"], facts["device"], facts["converged"], facts["chains"]) == (
        0,
        "toy",
        "cpu",
        True,
        4,
    )
    assert facts["draws"] == draws_of("run.h5")["sigma_min"].shape[1]
    assert facts["seconds"] > 0
    sigma = facts["quantities"]["sigma_min"]
    assert (sigma["mean"], sigma["sd"]) == pytest.approx((3, 1), abs=0.2)
    assert facts["quantities"]["fixed[M]"] == {"mean": 0, "sd": 0, "ess_bulk": None, "r_hat": None}
    assert not {"fixed[F]", "mu[0]", "accepted"} & facts["quantities"].keys()
    assert cli("summary run.h5")[1].startswith("toy: converged\n4 chains of")


def test_a_fit_with_no_draws_yet_is_summarised_and_not_analysed(cli):
    assert cli("fit TOY -o run.h5 --max-time 1e-9")[0] == 3
    assert json.loads(cli("summary run.h5 --json")[1])["quantities"] == {}
    assert "NOT CONVERGED (out of budget)" in cli("summary run.h5")[1]
    with pytest.raises(gpusampler.InputError, match="no draws yet"):
        reading.sample_draws(gpusampler.open_fit("run.h5"))


def test_tables_from_an_unconverged_fit_are_marked(fit):
    table = pd.DataFrame({"x": [1]})
    with pytest.warns(reading.UnconvergedWarning):
        marked = reading.mark_convergence(table, fit(draws=10))
    assert (marked.attrs["converged"], marked["fit_converged"].tolist()) == (False, [False])
    marked = reading.mark_convergence(table, fit())
    assert (marked.attrs["converged"], list(marked)) == (True, ["x"])


def test_thinning_takes_draws_evenly_from_every_chain(fit):
    whole = fit("run.h5", draws=40)["posterior"]["sigma_min"]
    xr.testing.assert_equal(
        gpusampler.open_fit("run.h5", max_draws=10)["posterior"]["sigma_min"], whole[:, ::4]
    )
    sampled = reading.sample_draws(gpusampler.open_fit("run.h5"), 8)["sigma_min"]
    np.testing.assert_array_equal(sampled, whole[:, [10, 30]].to_numpy().ravel())


def spoil(path, how):
    content = path.read_bytes()
    if how in ("empty", "text", "cut", "nearly whole"):
        kept = {"empty": b"", "text": b"age,sex\n", "cut": content[: len(content) // 2]}
        path.write_bytes(kept.get(how, content[:-1]))
        return
    with h5py.File(path, "w" if how == "foreign" else "r+") as file:
        if how == "newer":
            file.attrs["gpusampler_format"] = 2
        elif how == "no checkpoint":
            del file["checkpoint"]
        elif how == "bad settings":
            file.attrs["settings"] = "{"


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("empty", "is not a trace"),
        ("text", "is not a trace"),
        ("cut", "is cut off"),
        ("nearly whole", "is cut off"),
        ("foreign", "not a gpusampler trace"),
        ("newer", "has trace format 2"),
        ("no checkpoint", "is damaged"),
        ("bad settings", "is damaged"),
    ],
)
def test_a_file_that_is_no_usable_trace_gets_its_cause_and_is_left_alone(fit, refused, how, cause):
    path = Path("run.h5")
    fit(path, draws=2)
    spoil(path, how)
    before = path.read_bytes()
    refused("summary run.h5", cause)
    refused("resume run.h5", cause)
    if before:  # an empty file, as mktemp makes, holds nothing to lose
        refused("fit TOY -o run.h5 --resume", cause)
    assert path.read_bytes() == before


def test_a_damaged_state_is_refused_and_its_draws_stay_readable(fit, refused):
    fit("run.h5", draws=2)
    with h5py.File("run.h5", "r+") as file:
        state = file["checkpoint/state"]
        at = state[0].tobytes().index(b"\n", state[0].tobytes().index(b"NUMPY")) + 3
        state[0, at] ^= 1
    refused("resume run.h5 --draws 3", "is damaged")
    assert gpusampler.open_fit("run.h5").attrs["draws"] == 2


def test_a_state_is_never_unpickled(fit, refused, monkeypatch):
    encode = writer.encode_states
    with monkeypatch.context() as patch:
        patch.setattr(writer, "encode_states", lambda states: encode([{"x": np.array([{}], object)}]))
        fit("run.h5", draws=2)
    refused("resume run.h5 --draws 3", "allow_pickle=False")


def test_the_rename_waits_for_a_reader_on_windows(fit, monkeypatch):
    refusals, replace = [PermissionError()] * 2, storage.os.replace

    def replace_once_free(*paths):
        if refusals:
            raise refusals.pop()
        replace(*paths)

    monkeypatch.setattr(storage.os, "replace", replace_once_free)
    assert fit("run.h5", draws=2).attrs["draws"] == 2
    assert not refusals


def test_memory_does_not_grow_with_the_draws(cli, monkeypatch):
    # The buffers are made small, so that a short run is many times their size.
    monkeypatch.setattr(loop, "_BLOCK_BYTES", 1 << 17)
    monkeypatch.setattr(writer, "_VALUES_PER_COPY", 1 << 15)
    monkeypatch.setattr(quantities, "_VALUES_IN_MEMORY", 1 << 15)
    monkeypatch.setattr(quantities, "_VALUES_IN_CACHE", 1 << 13)

    def peak(draws):
        gc.disable()  # the command line collects rarely, so no draws may wait for it
        tracemalloc.start()
        try:
            cli(f"fit TOY -o run.h5 --force --chains 2 --threads 1 --option ages=300 --draws {draws}")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
            gc.enable()

    peak(8)  # imports all that the others need
    short, long = peak(300), peak(1800)  # both outgrow the 1 MiB buffer with which HDF5 fills a dataset
    assert long - short < Path("run.h5").stat().st_size / 8
