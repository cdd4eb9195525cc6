"""`standards`: qualifying times that are equally hard for everyone, and what a given standard admits."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy
from scipy.special import ndtr, ndtri

from gpusampler.analysis.published import read_standard
from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.output import format_time, format_times
from gpusampler.data.results import Source
from gpusampler.families.finish.predictions.bands import Group, choose_bands, each_sex, group_labels, groups
from gpusampler.families.finish.predictions.conditions import Conditions, to_score
from gpusampler.families.finish.predictions.entrants import sex_label
from gpusampler.families.finish.predictions.lattice import spanning
from gpusampler.families.finish.predictions.posterior import (
    Kinds,
    Posterior,
    Races,
    interval,
    opened,
    position,
    races_at,
)
from gpusampler.families.finish.reference import ReferenceCurves
from gpusampler.trace.reading import Fit, mark_convergence

USUAL_TOP = 0.1
USUAL_BANDS = (18, *range(35, 85, 5))
_LEAST_SHARE = 1e-5
# With fewer expected on either side of a time, one band in twenty would have nobody there.
FEWEST_ADMITTED = 3
_FEW = "too few runners to support this time"
_AGEING_FROM = 40


def standards(
    fit: Fit | Posterior | None = None,
    *,
    top: float | str | None = None,
    field_size: int | None = None,
    applicants: int | None = None,
    bands: str | Sequence[str | float] | None = None,
    round_to: int | None = None,
    standard: Source | None = None,
    age_grade: float | None = None,
    edition: int | None = None,
    race: str | None = None,
    distance: str | float | None = None,
) -> pd.DataFrame:
    """One row a sex and band: a qualifying `time`, and the `share` who run it, with 90% intervals.

    Without `standard`, the times admit the same share of every group: `top` (0.1 or "10%"), or `field_size`
    out of `applicants`, by default as many as the race's field. They are rounded to `round_to` seconds.

    `standard` is a published name such as "boston-2026", a file or a DataFrame. With `top` or `field_size`
    its times are scaled together to admit that share of the whole field. A table of age factors is set at
    `age_grade` percent, or else scaled in that way. `race` is a fitted race, or a course's years pooled.
    With no fit, the field is the reference at `distance`. `flag` marks a band with too few runners.
    """
    posterior = opened(fit, "standards", distance)
    races = races_at(posterior, race, distance)
    conditions, field = Conditions(posterior, races), posterior.race_sizes[races.indices].mean()
    share = _wanted_share(top, field_size, applicants, field)
    if round_to is not None and not (round_to >= 1 and round_to % 1 == 0):
        raise InputError(f"{option('round_to')} takes whole seconds, 1 or more, not {round_to}")
    typical_s, exact = posterior.typical_s(races), {}
    if standard is None:
        if (age_grade, edition) != (None, None):
            raise InputError(
                f"{option('age_grade')} and {option('edition')} need a table of age factors, given with "
                f"{option('standard')}"
            )
        listed = list(
            groups(posterior, races, each_sex(posterior, choose_bands(posterior, bands, USUAL_BANDS)))
        )
        labels = group_labels(posterior, listed)
        equal = np.array([_equal_time(conditions, group, share or USUAL_TOP) for group in listed]).T
        equal = _never_tightening(posterior, listed, equal)
        exact = dict(zip(("exact_s", "low_s", "high_s"), equal.round(1), strict=True))
        seconds, round_to = equal[0], round_to or usual_rounding(typical_s)
        posterior.notes.append(f"Times that admit the top {100 * (share or USUAL_TOP):.4g}% of each group.")
    else:
        if bands is not None:
            raise InputError(f"a standard has its own bands: leave out {option('bands')}")
        given = read_standard(standard, edition=edition, typical_s=typical_s)
        listed, seconds = _fitted_rows(posterior, races, given)
        labels = group_labels(posterior, listed)
        seconds = _levelled(posterior, conditions, listed, seconds, given.attrs["kind"], share, age_grade)
        if share is None and not 0.4 < seconds.min() / typical_s < 1.25:
            posterior.notes.append(
                f"The standard may be for another distance: the median here is {format_time(typical_s)}."
            )
    seconds = np.maximum(np.rint(seconds / (round_to or 1)), 1) * (round_to or 1)

    scores = np.hstack([_scores(conditions, *pair) for pair in zip(listed, seconds[:, None], strict=True)])
    shares = np.round(ndtr([scores.mean(axis=0), *interval(scores)]), 6)
    sex, low, high, *_, runners = (np.array(x, object) for x in zip(*listed, strict=True))
    admitted = shares[0] * runners.astype(float) / len(races.indices) * (applicants or field) / field
    ends = {"age_low": low.astype(float), "age_high": np.where(high == np.inf, np.nan, high).astype(float)}
    table = labels.assign(
        **posterior.labels(sex.astype(int), **ends),
        time=format_times(seconds),
        time_s=seconds.astype(int),
        **exact,
        **dict(zip(("share", "share_low", "share_high"), shares, strict=True)),
        admitted=admitted.round(1),
        race=races.name,
        flag=np.where(
            runners.astype(float) * np.minimum(shares[0], 1 - shares[0]) < FEWEST_ADMITTED, _FEW, ""
        ),
    )
    posterior.notes.append(
        f"Shares are of the {races.name} field, of which these times admit {admitted.sum():,.0f} in "
        f"{applicants or field:,.0f} ({admitted.sum() / (applicants or field):.1%})."
    )
    return mark_convergence(posterior.noted(table), posterior.fit)


def usual_rounding(typical_s: float) -> int:
    return 60 if typical_s > 5400 else 5


def equal_times(
    posterior: Posterior, races: Races, shares: np.ndarray, bands: Sequence[str] | None
) -> tuple[pd.DataFrame, np.ndarray]:
    """`exact_s` for many shares at once: the groups with their `runners` a year, and (groups, shares)."""
    conditions = Conditions(posterior, races)
    listed = list(groups(posterior, races, each_sex(posterior, choose_bands(posterior, bands, USUAL_BANDS))))
    times = []
    for group in listed:
        ends = conditions.distributions(group.kinds).quantile(shares[[0, -1]]).mean(axis=0)
        seconds = spanning(max(ends.min(), 1), ends.max())
        finer = spanning(seconds[0], seconds[-1], parts=4)  # a spline costs less than scoring these
        spline = scipy.interpolate.CubicSpline(seconds, _scores(conditions, group, seconds).mean(axis=0))
        times.append(np.interp(ndtri(shares), spline(finer), finer))
    sex, low, high, runners = np.array([(*group[:3], group.runners) for group in listed]).T
    ages = posterior.labels(sex.astype(int), age_low=low, age_high=high)
    table = group_labels(posterior, listed).assign(**ages, runners=runners / len(races.indices))
    return table, _never_tightening(posterior, listed, np.array(times).T).T


def _wanted_share(
    top: float | str | None, field_size: int | None, applicants: int | None, field: float
) -> float | None:
    if top is not None and field_size is not None:
        raise InputError(f"give {option('top')} or {option('field_size')}, not both")
    if applicants is not None and applicants < 1:
        raise InputError(f"{option('applicants')} must be 1 or more, not {applicants}")
    if field_size is not None:
        share = field_size / (applicants or field)
        if not _LEAST_SHARE <= share <= 1 - _LEAST_SHARE:
            raise InputError(
                f"{option('field_size')} must be above 0 and below the {applicants or field:,.0f} "
                "applicants, "
                f"not {field_size:,}; {option('applicants')} sets their number"
            )
        return share
    if top is None:
        return None
    text = str(top).strip()
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = np.nan
    if not _LEAST_SHARE <= share <= 1 - _LEAST_SHARE:
        raise InputError(f"{option('top')} takes a share between 0 and 1, such as 0.1 or 10%, not {top}")
    return share


def _scores(conditions: Conditions, group: Group, seconds: np.ndarray) -> np.ndarray:
    """(draws, times): the normal quantile of the share of the group that finishes within each time."""
    return to_score(group.shares @ ndtr(conditions.scores(group.kinds, seconds[None, None])))


def _equal_time(conditions: Conditions, group: Group, share: float) -> np.ndarray:
    """The time that admits `share` of the group, and its interval. It lies among the single ages' times."""
    score = ndtri(share)
    by_age = conditions.distributions(group.kinds).quantile(np.array([share]))
    seconds = spanning(max(by_age.min(), 1), by_age.max(), parts=4)
    scores = _scores(conditions, group, seconds)
    drawn = np.array([np.interp(score, each, seconds) for each in scores])
    return np.array([np.interp(score, scores.mean(axis=0), seconds), *interval(drawn)])


def _never_tightening(posterior: Posterior, listed: list[Group], times: np.ndarray) -> np.ndarray:
    """Nobody gets faster after 40, so bands whose times say so by chance share their mean time."""
    if ReferenceCurves.of(posterior.inputs):
        for sex in range(len(posterior.sex_names)):
            own = [at for at, group in enumerate(listed) if group.sex == sex and group.high >= _AGEING_FROM]
            if own:
                weights = np.array([listed[at].runners + 1 for at in own])
                times[:, own] = [
                    scipy.optimize.isotonic_regression(each, weights=weights).x for each in times[:, own]
                ]
    return times


def _fitted_rows(posterior: Posterior, races: Races, given: pd.DataFrame) -> tuple[list[Group], np.ndarray]:
    """The rows of a standard that the fit can speak of, as groups, and their times."""
    if given.attrs["published"]:
        posterior.notes.append(
            f"The {given.attrs['name']} times come from secondary sources, not the organiser."
        )
    if posterior.axes[1] != "age" and given.attrs["published"]:
        raise InputError(f"{given.attrs['name']} is by sex and age, and this fit has no ages")
    times: dict[tuple[int, float, float], float] = {}
    for label, rows in given.groupby("sex", sort=False, dropna=False):
        sexes: Sequence[int] = range(len(posterior.sex_names))
        if not pd.isna(label):
            sexes = (
                [index]
                if (index := position(sex_label(posterior, label), posterior.sex_names)) is not None
                else []
            )
            if not sexes:
                posterior.notes.append(f"Left out, as the fit has no such runners: {label}.")
        for sex in sexes:
            reached = -np.inf
            for _, low, high, seconds in rows.sort_values("age_low").itertuples(index=False):
                if (low <= reached and low > -np.inf) or (sex, low, high) in times:
                    group = posterior.describe(Kinds.one(sex, low, high))
                    raise InputError(f"{given.attrs['name']} has more than one time for {group}")
                times[sex, low, high], reached = seconds, high
    if not times:
        raise InputError(f"{given.attrs['name']} has no row for {' or '.join(posterior.sex_names)}")
    listed = list(groups(posterior, races, Kinds(*map(np.array, zip(*times, strict=True)))))
    return listed, np.array([times[group[:3]] for group in listed])


def _levelled(
    posterior: Posterior,
    conditions: Conditions,
    listed: list[Group],
    seconds: np.ndarray,
    kind: str,
    share: float | None,
    age_grade: float | None,
) -> np.ndarray:
    """A standard's times at the level asked for. Bare factors compare no sexes, so each is scaled apart."""
    if age_grade is not None:
        if kind != "age standards":
            raise InputError(
                f"{option('age_grade')} needs a table with factor and open_standard_s or standard_s"
            )
        if share is not None or not 1 < age_grade <= 100:
            raise InputError(
                f"{option('age_grade')} takes a percentage such as 70, in place of {option('top')} or "
                f"{option('field_size')}"
            )
        return seconds * 100 / age_grade
    if share is None and kind == "times":
        return seconds
    share, seconds = share or USUAL_TOP, seconds.copy()
    pools = np.array([group.sex if kind == "factors" else 0 for group in listed])
    for pool in np.unique(pools):
        rows = np.flatnonzero(pools == pool)
        seconds[rows] *= _scale_admitting(conditions, [listed[row] for row in rows], seconds[rows], share)
    whole = "each sex" if kind == "factors" else "the whole field"
    posterior.notes.append(f"The standard's times are scaled to admit {100 * share:.4g}% of {whole}.")
    return seconds


def _scale_admitting(conditions: Conditions, listed: list[Group], seconds: np.ndarray, share: float) -> float:
    """The factor on all the times at which the groups together have `share` admitted."""
    kinds = Kinds(*map(np.concatenate, zip(*(group.kinds for group in listed), strict=True)))
    times = np.repeat(seconds, [len(group.shares) for group in listed])[:, None]
    weights = np.concatenate([group.shares * (group.runners + 1e-6) for group in listed])
    distributions = conditions.distributions(kinds)

    def excess(log_scale: float) -> float:
        admitted = distributions.cdf(times * np.exp(log_scale))[..., 0]
        return to_score(np.average(admitted, 1, weights)).mean() - ndtri(share)

    return float(np.exp(scipy.optimize.brentq(excess, -8, 8, xtol=1e-6)))
