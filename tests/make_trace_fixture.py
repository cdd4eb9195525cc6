"""Writes a small trace of each kind of model in today's format: `python tests/make_trace_fixture.py`.

Run it once for each format version. Keep the earlier files, which every later version must still open.
"""

from pathlib import Path

import gpusampler
from gpusampler.data.simulate import simulate_results
from gpusampler.data.simulate_gps import simulate_commutes
from gpusampler.trace.records import FORMAT_VERSION

FIXTURES = Path(__file__).parent / "trace" / "fixtures"
MODELS = ("fair", "pacing", "forecast", "places")


def small_data(model):
    if model == "places":
        return simulate_commutes(1, every_s=300)[0]
    return simulate_results(150, races=2, splits=model != "fair")


def make_fixture(folder, model):
    path = Path(folder, f"format-{FORMAT_VERSION}-{model}.h5")
    gpusampler.fit(small_data(model), path, model=model, device="cpu", chains=2, warmup=30, draws=4)
    path.with_name(f".{path.name}.lock").unlink(missing_ok=True)
    return path


if __name__ == "__main__":
    FIXTURES.mkdir(exist_ok=True)
    for model in MODELS:
        print(make_fixture(FIXTURES, model))
