"""Whatever is committed, in whatever pieces and shapes, reads back."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpusampler.core.protocols import Role, Variable
from gpusampler.core.settings import Settings
from gpusampler.run.batches import batches_of
from gpusampler.trace import writer
from gpusampler.trace.file import open_trace
from gpusampler.trace.records import Header, Progress
from gpusampler.trace.storage import locked

steps = st.tuples(
    st.integers(0, 9), st.integers(1, 6), st.integers(0, 400), st.sampled_from(["go on", "kill", "finish"])
)
labels = st.lists(st.text(st.characters(min_codepoint=1, codec="utf-8")), min_size=1, max_size=3, unique=True)


@settings(
    max_examples=20, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(
    st.integers(1, 4), st.integers(1, 3), st.integers(2, 5), labels, st.lists(steps, min_size=2, max_size=6)
)
def test_commits_read_back(chains, launch, every, races, history):
    variables = {
        "score": Variable(Role.JUDGED, ("race",)),
        "weight": Variable(Role.STORED, ("cluster",), dtype="float32"),
        "size": Variable(Role.STORED, ("cluster",), dtype="int32", every=every),
    }
    header = Header(
        settings=Settings(chains=chains, chains_per_launch=launch),
        warmup=0,
        reading={"notes": races},
        coords={"race": np.array(races)},
        variables=variables,
    )
    rng, batches, progress = np.random.default_rng(0), batches_of(header.settings), Progress()
    expected = {
        name: np.full((chains, 60, len(races) if name == "score" else 6), np.nan) for name in variables
    }

    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "FIRST_CAPACITY", 4)
        with locked(Path(folder, "run.h5")) as disk:
            current = writer.Writer(disk, header, {}, progress)
            current.create()
            for count, widest, state_size, then in history:
                first, progress = progress.draws, replace(progress, draws=progress.draws + count)
                draws = [{} for _ in batches]
                for batch, own in zip(batches, draws, strict=True):
                    width = rng.integers(1, widest + 1)
                    for name, variable in variables.items():
                        rows = slice(variable.rows(first), variable.rows(progress.draws))
                        place = expected[name][
                            batch.start : batch.stop, rows, : None if name == "score" else width
                        ]
                        if place.size:
                            place[...] = own[name] = rng.integers(-999, 999, place.shape).astype(
                                variable.dtype
                            )
                states = [{"x": rng.random(state_size)} for _ in batches]
                current.commit(progress, states, draws)
                if then == "finish":
                    current.finish(current.progress)

                with open_trace(disk.path) as trace:
                    assert (trace.progress.draws, trace.header.reading) == (progress.draws, header.reading)
                    assert trace.header.coords["race"].tolist() == races
                    np.testing.assert_equal(trace.states(), states)
                    for name, variable in variables.items():
                        stored, wanted = trace.draws(name), expected[name][:, : variable.rows(progress.draws)]
                        np.testing.assert_array_equal(stored, wanted[..., : stored.shape[2]])
                        assert np.isnan(wanted[..., stored.shape[2] :]).all()
                    if then != "go on":
                        current.close()
                        current = writer.Writer(disk, trace.header, {}, trace.progress)
                        current.reopen(trace.commits)
            current.close()
