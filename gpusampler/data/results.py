"""Race results in the one form that models and analyses read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpusampler.data.sources import Source, expand_sources

__all__ = ["Results", "Source", "read_results"]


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
    frames = [s if isinstance(s, pd.DataFrame) else pd.read_csv(s) for s in expand_sources(sources)]
    rows = pd.concat(frames, ignore_index=True)
    known = rows.reindex(columns=["race", "year", "sex", "age", "age_band", "finish_s", "division"])
    course = known["race"].fillna("race").astype(str)
    year = ("-" + known["year"].astype("Int64").astype("string")).fillna("")
    band = known["age_band"].astype("string").str.extract(r"(\d+)-?(\d+)?").astype(float)
    age = known["age"].where(known["age"].between(1, 100)).astype(float)
    runners = pd.DataFrame(
        {
            "race": (course + year).astype(str).astype("category"),
            "course": course.astype("category"),
            "sex": known["sex"].astype(pd.CategoricalDtype(["M", "F", "X"])),
            "age_low": age.fillna(band[0]),
            "age_high": age.fillna(band[1].fillna(band[0] + np.inf)),
            "finish_s": known["finish_s"].astype(float),
        }
    )
    for field, kind in (("covariate", "float"), ("group", "category")):
        if columns and field in columns:
            runners[field] = rows[columns[field]].astype(kind)
    held = {"finish": "finish_s", "age": "age_low"}
    faults = [known["division"] == "wheelchair", *(runners[held.get(f, f)].isna() for f in need)]
    reasons = ["wheelchair or handcycle", *(f"no {field}" for field in need)]
    runners["skipped"] = pd.Categorical(np.select(faults, reasons, ""))
    km = {
        name: 21.0975 if name == "half" else float(name[:-1])
        for name in rows.filter(regex=r"^(half|[\d.]+k)$")
    }
    names = sorted(km, key=km.__getitem__)
    return Results(
        runners, rows[names].astype(float), np.array([km[n] for n in names]), rows if keep_rows else None, []
    )
