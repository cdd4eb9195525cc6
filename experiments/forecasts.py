"""Errors and coverage of finish forecasts, beside constant pace, nearest neighbours and gradient boosting.

    python experiments/forecasts.py DATA FITS [boston] [random] [replay]

DATA holds races/boston-2009.csv.gz and the like. Fits are kept in the folder FITS, and one that is already
there is used as it is. Errors are in minutes, and coverage is of 90% intervals.

boston   trains on 2009-2012, 2015 and 2017, and tests on 2023 at every checkpoint
random   trains on a random 80% of London 2016 and of NYC 2021, and tests on the rest
replay   shows the model only the splits made by a time on the clock: in 2023, and in the heat of 2012 with a
         fit that leaves that year out. The data have no start times, so all runners start together.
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
TRAINING_YEARS, HOT_YEAR = (2009, 2010, 2011, 2012, 2015, 2017), 2012
CLOCK_MIN = (25, 45, 75, 105, 150, 210, 270)
NEIGHBOURS, LEADERS, ALONE = 100, 100, 1000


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
        gpusampler.fit(field, path, model=model, chains=args.chains, draws=args.draws, seed=args.seed)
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


def compare(title, fits, train, test):
    """Only runners with every split are tested, since the baselines need them."""
    train, test, rows = train.dropna(subset=MATS), test.dropna(subset=MATS), {}
    for mat, name in enumerate(MATS):
        for model, fit in fits.items():
            began = time.process_time()
            forecasts = gpusampler.predict(fit, test.drop(columns="finish_s"), at=name)
            rows[model, name] = judged(forecasts, test["finish_s"]) | {"CPU s": time.process_time() - began}
        for method, forecast in BASELINES.items():
            rows[method, name] = judged(forecast(train, test, mat), test["finish_s"])
    print(f"\n{title}: {len(test):,} runners tested")
    for figure, values in pd.DataFrame(rows).T.items():
        table = values.dropna().unstack(sort=False)
        print(table.rename_axis(columns=figure).round(2).to_string(), flush=True)


def replay(title, fit, field):
    """Those on the course at each time: all, the leaders, and some who are each given as a race of one."""
    rows = {}
    for minutes in CLOCK_MIN:
        seen = field.drop(columns="finish_s").assign(**field[MATS].where(field[MATS] <= 60 * minutes))
        running = ((field["finish_s"] > 60 * minutes) & seen[MATS].notna().any(axis=1)).to_numpy()
        table = gpusampler.predict(fit, seen)[running].assign(finish_s=field["finish_s"].to_numpy()[running])
        leaders = table.sort_values(MATS[::-1]).head(LEADERS)
        alone = field[running].sample(min(ALONE, running.sum()), random_state=0)
        races = [f"runner {number}" for number in range(len(alone))]
        each = gpusampler.predict(fit, seen.loc[alone.index].assign(race=races), course="boston")
        rows[f"{minutes // 60}:{minutes % 60:02}"] = {("on course", "runners"): len(table)} | {
            (who, figure): value
            for who, figures in (
                ("on course", judged(table, table["finish_s"])),
                ("leaders", judged(leaders, leaders["finish_s"])),
                ("alone", judged(each, alone["finish_s"])),
            )
            for figure, value in figures.items()
        }
    print(f"\n{title}, by the clock\n{pd.DataFrame(rows).round(1).to_string()}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("fits", type=Path)
    parser.add_argument("parts", nargs="*", default=["boston", "random", "replay"])
    parser.add_argument("--models", nargs="+", default=["forecast", "pacing"], help="for boston")
    parser.add_argument("--year", type=int, default=2023, help="Boston's test year")
    parser.add_argument("--chains", type=int, default=2)
    parser.add_argument("--draws", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    args.fits.mkdir(exist_ok=True)
    warnings.simplefilter("ignore", UnconvergedWarning)

    if {"boston", "replay"} & set(args.parts):
        train, test = boston(args.data, *TRAINING_YEARS), boston(args.data, args.year)
    if "boston" in args.parts:
        fits = {model: fitted(args, "boston", train, model) for model in args.models}
        compare(f"Boston {args.year}", fits, train, test)
    if "replay" in args.parts:
        replay(f"Boston {args.year}", fitted(args, "boston", train), test)
        is_hot = train["year"] == HOT_YEAR
        replay(f"Boston {HOT_YEAR}, left out", fitted(args, "boston-cool", train[~is_hot]), train[is_hot])
    for race in ("london-2016", "nyc-2021") if "random" in args.parts else ():
        field = read(args.data, race)
        tested = np.random.default_rng(0).random(len(field)) < 0.2
        compare(race, {"forecast": fitted(args, race, field[~tested])}, field[~tested], field[tested])


if __name__ == "__main__":
    main()
