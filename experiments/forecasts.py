"""Errors and coverage of finish forecasts, beside constant pace, nearest neighbours and gradient boosting.

    python experiments/forecasts.py DATA FITS [boston] [random] [years] [single]

DATA holds races/boston-2009.csv.gz and the like. Fits are kept in the folder FITS, and one that is already
there is used as it is. Errors are in minutes, and coverage is of 90% intervals.

boston   trains on 2009-2012, 2015 and 2017, and tests on 2023 at every checkpoint
random   trains on a random 80% of London 2016 and of NYC 2021, and tests on the rest
years    leaves out each of those six years in turn: forecasts at every mat, then forecasts and `arrivals` at
         times on the clock. The data have no start times, so all runners start together.
single   does the same with fits of one year, each tested on the next
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.ensemble import HistGradientBoostingRegressor

import gpusampler
from gpusampler.core.errors import UnconvergedWarning
from gpusampler.data.segments import read_finishers

MATS = ["5k", "10k", "15k", "20k", "half", "25k", "30k", "35k", "40k"]
KM = np.array([5, 10, 15, 20, 21.0975, 25, 30, 35, 40, 42.195])
TRAINING_YEARS = (2009, 2010, 2011, 2012, 2015, 2017)
CLOCK_MIN = (25, 45, 75, 105, 150, 210, 270)
NEIGHBOURS, LEADERS = 100, 100


def read(data, *races):
    """The finishers whose splits are possible."""
    field = pd.concat([pd.read_csv(data / f"races/{race}.csv.gz") for race in races], ignore_index=True)
    field = field.dropna(axis=1, how="all")
    return field[read_finishers(field, {}, need=("finish",)).usable]


def boston(data, *years):
    return read(data, *(f"boston-{year}" for year in years))


def fitted(args, name, field, model="forecast"):
    path = args.fits / f"{name}-{model}.h5"
    if not path.exists():
        if args.runners:
            field = field.groupby("year").sample(args.runners, random_state=0)
        gpusampler.fit(field, path, model=model, draws=args.draws, seed=args.seed, threads=args.threads)
    return gpusampler.open_fit(path)


def times_of(field):
    return field[[*MATS, "finish_s"]].to_numpy(float)


def constant_pace(train, test, mat):
    return {"predicted_s": times_of(test)[:, mat] * KM[-1] / KM[mat]}


def neighbours(train, test, mat):
    """The nearest by segment times, with their finishes rescaled to the runner's time so far."""
    known, asked = times_of(train), times_of(test)
    tree = KDTree(np.diff(known[:, : mat + 1], prepend=0))
    nearest = tree.query(np.diff(asked[:, : mat + 1], prepend=0), NEIGHBOURS)[1]
    finishes = (known[:, -1] / known[:, mat])[nearest] * asked[:, [mat]]
    quantiles = np.quantile(finishes, [0.5, 0.05, 0.95], axis=1)
    return dict(zip(("predicted_s", "low_s", "high_s"), quantiles, strict=True))


def boosting(train, test, mat):
    """On age, sex, the mean pace and each segment's pace against it. The loss is the error in seconds."""

    def features(field):
        times = times_of(field)[:, : mat + 1]
        paces = np.diff(times, prepend=0) / np.diff(KM[: mat + 1], prepend=0)
        mean = times[:, -1] / KM[mat]
        age = field["age"] if "age" in field else field["age_band"].str[:2].astype(float)
        return np.column_stack([age, field["sex"] == "F", mean, paces / mean[:, None]])

    elapsed = times_of(train)[:, mat]
    model = HistGradientBoostingRegressor(loss="absolute_error", max_iter=300, random_state=0)
    model.fit(features(train), train["finish_s"] / elapsed, sample_weight=elapsed / elapsed.mean())
    return {"predicted_s": model.predict(features(test)) * times_of(test)[:, mat]}


BASELINES = {"gradient boosting": boosting, "100 neighbours": neighbours, "constant pace": constant_pace}


def judged(forecasts, finish_s):
    finish_s = np.asarray(finish_s)
    figures = {"error": np.abs(forecasts["predicted_s"] - finish_s).mean() / 60}
    if "low_s" in forecasts:
        inside = (forecasts["low_s"] <= finish_s) & (finish_s <= forecasts["high_s"])
        figures["coverage"] = 100 * inside.mean()
    return figures


def compare(title, fits, train, test, baselines):
    """Only runners with every split are tested, since the baselines need them."""
    train, test, rows = train.dropna(subset=MATS), test.dropna(subset=MATS), {}
    for mat, name in enumerate(MATS):
        for model, fit in fits.items():
            began = time.process_time()
            forecasts = gpusampler.predict(fit, test.drop(columns="finish_s"), at=name)
            rows[model, name] = judged(forecasts, test["finish_s"]) | {"CPU s": time.process_time() - began}
        for method, forecast in baselines.items():
            rows[method, name] = judged(forecast(train, test, mat), test["finish_s"])
    print(f"\n{title}: {len(test):,} runners tested")
    for figure, values in pd.DataFrame(rows).T.items():
        table = values.dropna().unstack(sort=False)
        print(table.rename_axis(columns=figure).round(2).to_string(), flush=True)


def even_pace_finishes(field, clock_s):
    """The pace so far, held to the finish. A runner with no split yet is about to reach the first mat."""
    paces = (field[MATS].where(field[MATS] <= clock_s) / KM[:-1]).ffill(axis=1).iloc[:, -1]
    return (paces.fillna(clock_s / KM[0]) * KM[-1]).clip(clock_s + 1)[field["finish_s"] > clock_s]


def judged_arrivals(fit, field, clock_s):
    """Intervals in which nobody is expected and nobody comes are left out, as any forecast holds those."""
    table = gpusampler.arrivals(fit, field, clock=clock_s)
    edges = np.append(table["from_s"], table["to_s"].iloc[-1]) + 1e-6
    counts, even = (
        np.histogram(each, edges)[0] for each in (field["finish_s"], even_pace_finishes(field, clock_s))
    )
    inside = (table["low"] <= counts) & (counts <= table["high"])
    return {
        "arrivals, coverage": 100 * inside[(counts > 0) | (table["high"] > 0)].mean(),
        "arrivals, miscounted": np.abs(table["expected"] - counts).sum(),
        "even pace, miscounted": np.abs(even - counts).sum(),
    }


def unseen_days(title, cases, tested):
    """`cases` has a fit and a field by year. Forecasts see `tested` of the runners, and `arrivals` all."""
    by_mat, by_clock = {}, {}
    for year, (fit, field) in cases.items():
        some = field.sample(min(tested, len(field)), random_state=0)
        for mat in MATS:
            table = gpusampler.predict(fit, some, at=mat).dropna(subset="predicted_s")
            by_mat[year, mat] = judged(table, table["finish_s"])
        for minutes in CLOCK_MIN:
            table = gpusampler.predict(fit, some, clock=60 * minutes)
            table = table[table["forecast_note"].str.startswith("if they finish")]
            leaders = table.nsmallest(LEADERS, "predicted_s")
            by_clock[year, f"{minutes // 60}:{minutes % 60:02}"] = {
                **judged(table, table["finish_s"]),
                "leaders' coverage": judged(leaders, leaders["finish_s"])["coverage"],
                **judged_arrivals(fit, field, 60 * minutes),
            }
    for rows in (by_mat, by_clock):
        print(f"\n{title}")
        for figure, values in pd.DataFrame(rows).T.items():
            table = values.unstack(sort=False)
            table.loc["mean"] = table.mean()
            print(table.rename_axis(columns=figure).round(2).to_string(), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("fits", type=Path)
    parser.add_argument("parts", nargs="*", default=["boston", "random", "years", "single"])
    parser.add_argument("--models", nargs="+", default=["forecast", "pacing"], help="for boston")
    parser.add_argument("--year", type=int, default=2023, help="Boston's test year")
    parser.add_argument("--runners", type=int, help="fit so many of each year; by default, all")
    parser.add_argument("--tested", type=int, default=100_000, help="of each year, for years and single")
    parser.add_argument("--no-baselines", action="store_true")
    parser.add_argument("--draws", type=int, help="by default, until the fit is stable")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    args.fits.mkdir(exist_ok=True)
    warnings.simplefilter("ignore", UnconvergedWarning)
    baselines = {} if args.no_baselines else BASELINES

    if set(args.parts) != {"random"}:
        train = boston(args.data, *TRAINING_YEARS)
        years = dict(list(train.groupby("year")))
    if "boston" in args.parts:
        fits = {model: fitted(args, "boston", train, model) for model in args.models}
        compare(f"Boston {args.year}", fits, train, boston(args.data, args.year), baselines)
    for race in ("london-2016", "nyc-2021") if "random" in args.parts else ():
        field = read(args.data, race)
        tested = np.random.default_rng(0).random(len(field)) < 0.2
        fits = {"forecast": fitted(args, race, field[~tested])}
        compare(race, fits, field[~tested], field[tested], baselines)
    if "years" in args.parts:
        fits = {year: fitted(args, f"boston-without-{year}", train[train["year"] != year]) for year in years}
        unseen_days("Each year left out", {year: (fits[year], years[year]) for year in years}, args.tested)
    if "single" in args.parts:
        before = dict(zip(years, np.roll(list(years), 1), strict=True))
        fits = {year: fitted(args, f"boston-{before[year]}", years[before[year]]) for year in years}
        unseen_days("From the year before", {year: (fits[year], years[year]) for year in years}, args.tested)


if __name__ == "__main__":
    main()
