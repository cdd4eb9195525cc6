"""The tables from which the page's calculator works out `patterns --finish`."""

from typing import Any

import numpy as np

from gpusampler.analysis.pace_plan import UNIT_KM, SharesByFinish, every_unit, segment_names
from gpusampler.analysis.patterns import courses_of
from gpusampler.data.segments import fastest_seconds
from gpusampler.families.pacing.model import PacingModel
from gpusampler.reporting.findings.splits import SplitFindings
from gpusampler.trace.reading import inputs_of, settings_of


def calculator_data(found: SplitFindings) -> dict[str, Any]:
    model = PacingModel(inputs_of(found.fit), settings_of(found.fit))
    course = next(each for each in courses_of(found.fit, model, None) if each.name == found.course)
    shares = SharesByFinish.of(found.fit, model, course.index)
    rows = {unit: every_unit(course.km[-1], unit) for unit in UNIT_KM}
    rows["mat"] = course.km, segment_names(course.km)
    return {
        "typical": float(np.median(model.inputs["times"][:, -1])),
        "example": found.typical_s,
        "fastest": float(fastest_seconds(course.km[-1])),
        "names": list(found.pattern_names.values()),
        "finishes": shares.finish_s.round(1).tolist(),
        "shares": shares.shares.T.round(5).tolist(),
        "unitKm": UNIT_KM,
        "rows": {
            by: {"names": names, "km": km.tolist(), "elapsed": course.elapsed_shares(km).round(7).tolist()}
            for by, (km, names) in rows.items()
        },
    }
