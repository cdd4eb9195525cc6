"""The shipped reference in the form of a fit, so that every analysis of a fit can read it."""

import json
from dataclasses import asdict
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from gpusampler.core.protocols import Arrays
from gpusampler.core.settings import Settings
from gpusampler.data.checkpoints import MARATHON_KM
from gpusampler.data.distances import distance_name, fastest_possible_s
from gpusampler.families.finish.model import FinishModel
from gpusampler.families.finish.reference import AGES, SEXES, shipped
from gpusampler.families.finish.time_scale import FRONT
from gpusampler.trace.layout import INPUTS, input_dims
from gpusampler.trace.records import FORMAT_VERSION

if TYPE_CHECKING:
    import xarray as xr

_SETTINGS = Settings(model="fair", chains=1)


@lru_cache(maxsize=8)
def reference_fit(km: float) -> "xr.DataTree":
    """The reference field at this distance, with the curves' own uncertainty and none between races."""
    import xarray as xr

    field, inputs = shipped()[1], _stand_in_runners(km)
    model, draws = FinishModel(inputs, _SETTINGS), len(field.sigma)
    noise = np.random.default_rng(0).standard_normal((draws // 2, model.tree.columns[0].stop))
    curve = np.zeros((draws, model.tree.columns[-1].stop))
    curve[:, model.tree.columns[0]] = np.concatenate([noise, -noise])
    variables = {
        "curve_coefficient": (("coefficient", "channel"), curve.reshape(draws, *model.tree.shape)),
        "location": (("cluster", "dimension"), field.location),
        "weight": (("weight_set", "cluster"), field.weights[:, None]),
        "top_weight": (("cluster",), field.weights),
        "sigma_min": ((), field.sigma * model.unit_s / 60),
    }
    posterior = {name: (("chain", "draw", *dims), values[None]) for name, (dims, values) in variables.items()}
    facts = {"gpusampler_format": FORMAT_VERSION, "model": "fair", "status": "converged", "converged": 1}
    return xr.DataTree.from_dict(
        {
            "/": xr.Dataset(
                attrs=facts | {"settings": json.dumps(asdict(_SETTINGS)), "reading": "{}", "reference": 1}
            ),
            "posterior": xr.Dataset(posterior, {"weight_set": inputs["race_names"]}),
            INPUTS: xr.Dataset({name: (input_dims(name, values), values) for name, values in inputs.items()}),
        }
    )


def _stand_in_runners(km: float) -> Arrays:
    """Every sex and age as often as the field has it. The times are log-normal, with its front and median."""
    curves, field = shipped()
    counts = np.ceil(field.shares * field.runners).astype(int)
    sex, age = (np.repeat(index.ravel(), counts.ravel()) for index in np.indices(counts.shape))
    # World records grow with the distance as mass fields' medians do, to within a few percent.
    median_s = field.median_s * np.nan_to_num(fastest_possible_s(km) / fastest_possible_s(MARATHON_KM), nan=1)
    scores = ndtri((np.arange(len(sex)) + 0.5) / len(sex))
    name = np.array(["reference" if np.isnan(km) else f"reference {distance_name(km)}"])
    return curves.arrays() | {
        "finish_s": median_s * (field.front_s / field.median_s) ** (scores / ndtri(FRONT)),
        "race": np.zeros(len(sex), np.int32),
        "sex": sex,
        "age_low": AGES[age],
        "age_high": AGES[age],
        "held_out": np.zeros(len(sex), bool),
        "race_names": name,
        "race_course": np.zeros(1, np.int32),
        "course_names": name,
        "course_km": np.array([km]),
        "sex_names": np.array(SEXES),
        "axis_fields": np.array(["sex", "age"]),
        "axis_columns": np.array(["sex", "age"]),
    }
