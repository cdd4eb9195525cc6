"""The emulator must catch the faults that it claims to."""

import numpy as np
import pytest
from emulator.stand_in import KernelFault

pytestmark = pytest.mark.usefixtures("primitives")


def run_faulty(backend, fault, blocks=1):
    (out,) = backend.zeros((64, np.float32))
    backend.kernel("primitives", "faulty")(blocks, 64, fault, out)
    return backend.download(out)[0]


@pytest.mark.parametrize(
    ("fault", "message"),
    [(0, "divergent barrier at line 30"), (1, "never reach"), (2, "outside the allocation")],
)
def test_undefined_behaviour_is_reported(emulated, fault, message):
    with pytest.raises(KernelFault, match=f"{message}|out of bounds" if fault == 2 else message):
        run_faulty(emulated, fault)


def test_fresh_memory_holds_nan(race_checked):
    assert np.isnan(run_faulty(race_checked, 3)).all()
    assert np.isnan(race_checked.download(*race_checked.empty((5, np.float64)))[0]).all()


@pytest.mark.parametrize(
    ("fault", "blocks", "message"),
    [
        (4, 1, r"race in shared memory at primitives.cu:(38|40) with thread \d+ at primitives.cu:(38|40)"),
        (5, 1, "race in shared memory"),
        (6, 2, "race in global memory"),
        (7, 1, "out of bounds at primitives.cu:43"),
        (8, 1, "misaligned"),
    ],
)
def test_bad_accesses_are_reported_with_their_lines(race_checked, fault, blocks, message):
    with pytest.raises(KernelFault, match=message):
        run_faulty(race_checked, fault, blocks)


def test_barriers_and_atomics_are_not_races(race_checked):
    (values,) = race_checked.upload(np.ones(128))
    outputs = race_checked.zeros((2, np.float64), (1, np.int64), (2, np.float64))
    race_checked.kernel("primitives", "totals")(2, 64, values, *outputs)
    assert race_checked.download(outputs[1])[0] == 128_000


def test_arguments_must_have_the_compiled_types(emulated):
    compiled = emulated.kernel("primitives", "faulty")._function
    with pytest.raises(TypeError, match="i4"):
        compiled((1,), (64,), (0, None))  # CuPy would pass a Python int as 8 bytes
