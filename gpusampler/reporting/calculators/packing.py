"""Numbers in few characters. `unpack` and `floats` in `templates/calculator.js` are the inverses."""

import base64

import numpy as np


def packed(rows: np.ndarray) -> list[list[int] | None]:
    """Each row's whole numbers as second differences, which are short. A row of NaN becomes None."""
    whole = np.rint(np.nan_to_num(rows)).astype(int)
    differences = np.diff(whole, 2, prepend=np.zeros((len(rows), 2), int)).tolist()
    return [None if np.isnan(row[0]) else values for row, values in zip(rows, differences, strict=True)]


def floats(values: np.ndarray) -> str:
    """Any numbers, flattened, as the base64 of their float32 bytes."""
    return base64.b64encode(values.astype("<f4").tobytes()).decode()
