"""Writes a small trace in today's format: `python tests/make_trace_fixture.py`.

Run it once for each format version. Keep the earlier files, which every later version must still open.
"""

from pathlib import Path

import gpusampler
from gpusampler.data.simulate import simulate_results
from gpusampler.trace.records import FORMAT_VERSION

FIXTURES = Path(__file__).parent / "trace" / "fixtures"


def make_fixture(folder):
    path = Path(folder, f"format-{FORMAT_VERSION}.h5")
    gpusampler.fit(simulate_results(150), path, model="addp", device="cpu", chains=2, warmup=60, draws=8)
    path.with_name(f".{path.name}.lock").unlink(missing_ok=True)
    return path


if __name__ == "__main__":
    FIXTURES.mkdir(exist_ok=True)
    print(make_fixture(FIXTURES))
