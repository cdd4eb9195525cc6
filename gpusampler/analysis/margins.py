"""One runner's time against a qualifying standard."""

import numpy as np
import pandas as pd

from gpusampler.analysis.published import read_standard
from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.checkpoints import MARATHON_KM
from gpusampler.data.output import format_time
from gpusampler.data.results import Source
from gpusampler.families.finish.predictions.entrants import sex_label
from gpusampler.families.finish.predictions.matching import Baseline
from gpusampler.families.finish.predictions.posterior import Kinds

_USUAL = "boston"


def margin(baseline: Baseline, kind: Kinds, seconds: float, standard: Source | None) -> dict[str, object]:
    """The columns `standard`, `standard_s`, `standard_time` and `margin_s`, which is positive inside it.

    There are none where no standard was asked for, and the usual one has no time for this runner.
    """
    posterior, races, km = baseline
    assert races is not None
    is_marathon = bool(np.isclose(km, MARATHON_KM, rtol=0.01))
    if standard is None and not (is_marathon and posterior.axes == ["sex", "age"]):
        return {}
    table = read_standard(_USUAL if standard is None else standard, typical_s=posterior.typical_s(races))
    name = table.attrs["name"]
    if table.attrs["kind"] != "times":
        raise InputError(f"{option('standard')} takes qualifying times here, and {name} has age factors")
    if table.attrs["published"] and not (is_marathon or np.isnan(km)):
        raise InputError(f"{name} is a standard for the marathon, and this race has another distance")
    sex = posterior.sex_names[kind.sex[0]]
    own = [pd.isna(label) or sex_label(posterior, label) == sex for label in table["sex"].unique()]
    of_sex = table["sex"].isin(table["sex"].unique()[own])
    times = table["time_s"][of_sex & (table["age_low"] <= kind.low[0]) & (kind.high[0] <= table["age_high"])]
    if len(times) != 1:
        if standard is None:
            return {}
        raise InputError(f"{name} has no single time for {posterior.describe(kind)}")
    if table.attrs["published"]:
        posterior.notes.append("Published times come from secondary sources: check them with the organiser.")
    asked = times.iloc[0]
    return {
        "standard": name,
        "standard_s": asked,
        "standard_time": format_time(asked),
        "margin_s": round(asked - seconds, 3),
    }
