"""Race results in the one form that models and analyses read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike

import numpy as np
import pandas as pd

Source = str | PathLike[str] | pd.DataFrame


@dataclass(frozen=True)
class Results:
    """Every input row, in order.

    `runners` has the columns
      race, course   categorical labels, such as "nyc-2010" and "nyc"
      sex            categorical M, F or X; missing where unknown
      age_low, age_high   inclusive whole years, equal for an exact age; NaN where unknown; inf for "80+"
      finish_s       seconds; NaN where there is none
      skipped        categorical: why the row lacks what was needed, or "" for a usable row
    and "covariate" (numbers) and "group" (categorical) where `columns` names them.
    """

    runners: pd.DataFrame
    splits: pd.DataFrame  # cumulative seconds, NaN where missed; one column a checkpoint, in course order
    checkpoints_km: np.ndarray
    rows: pd.DataFrame | None  # the files' own columns, unchanged, if they were asked for
    notes: list[str]  # the columns chosen, one line a file

    def account(self) -> dict[str, object]:
        """Rows read, used and skipped."""
        reasons = self.runners["skipped"].value_counts()
        skipped = {str(reason): int(count) for reason, count in reasons.items() if reason and count}
        rows = len(self.runners)
        return {"rows": rows, "used": rows - sum(skipped.values()), "skipped": skipped, "notes": self.notes}


def read_results(
    sources: Source | Sequence[Source],
    *,
    columns: Mapping[str, str] | None = None,
    need: Sequence[str] = ("finish", "sex", "age"),
    keep_rows: bool = False,
) -> Results:
    """Read files, patterns or frames. `columns` maps a field ("finish", "covariate", ...) to its column."""
    raise NotImplementedError
