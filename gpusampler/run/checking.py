"""`check`: what `fit` would make of some files, short of sampling."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.data.axes import Groups, with_axes
from gpusampler.data.checking import check_reading
from gpusampler.data.rereading import reading_once
from gpusampler.data.sources import Source
from gpusampler.run.request import Request

_OF_RUN = {
    *("output", "resume", "force", "progress", "draws", "until_converged"),
    *("device", "max_time", "threads", "scheduler"),
}


def check(
    sources: Source | Sequence[Source],
    *,
    outcome: str | None = None,
    covariate: str | None = None,
    group: Groups = None,
    columns: Mapping[str, Any] | None = None,
    distance: str | float | None = None,
    **of_fit: Any,
) -> pd.Series:
    """Describe results as `fit` would read them. It takes any keyword of `fit`, and writes nothing.

    The entries are `rows`, `usable`, `women`, `median_finish_s`, `complete_splits`, `skipped` (rows by
    reason), `races` (usable rows by race), `distances_km` (by race, None where unknown),
    `checkpoints`, `columns` (those chosen, one line a file),
    `split_problem` (impossible splits, which matter only to models of splits) and `problem` (why `fit` would
    refuse them). The last two are None if all is well. With an `outcome`, `ranges` (least, median and most)
    and `groups` (rows by label) replace those about races. GPS files get the entries of `check_fixes`.
    """
    columns = with_axes(columns, outcome, covariate, group)
    asked = {name: value for name, value in of_fit.items() if name not in _OF_RUN}
    request = Request(distance=distance, **asked)
    if request == Request(distance=distance) and not columns.keys() & {"outcome", "covariate", "group"}:
        return check_reading(sources, columns, distance)
    from gpusampler.families.registry import family_of  # the models take as long to load as all the rest

    settings, prepare = request.settings("cpu"), family_of(request.model).prepare
    with reading_once():  # the reader alone cannot tell
        facts = check_reading(sources, columns, distance)
        if not prepare:
            return facts
        try:
            prepare(sources, settings, columns)
            facts["problem"] = None
        except InputError as error:
            facts["problem"] = str(error)
    return facts
