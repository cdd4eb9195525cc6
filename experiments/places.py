"""Precision and recall of places, for stays of 10 minutes or more and within 100 m, beside DBSCAN.

    python experiments/places.py DATA

DATA holds places/ssi-netherlands-2024.csv.gz and places/gotrack-brazil.csv.gz. DBSCAN clusters the same stay
points, and its clusters are pruned by the same code.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN

import gpusampler
from gpusampler.core.settings import Settings
from gpusampler.data.geodesy import to_space
from gpusampler.data.simulate_gps import simulate_commutes
from gpusampler.data.timestamps import read_timestamps
from gpusampler.families.places.inputs import Thresholds, read_stay_points
from gpusampler.families.places.pruning import prune

WITHIN_M, STAY_S, SILENCE_S = 100, 600, 12 * 3600


def space_of(frame):
    return to_space(frame[["lat", "lon"]].to_numpy(float)) if len(frame) else np.empty((0, 3))


def distinct(stays):
    """From (position, minutes) of stays to those of places, so that the many stays at home count once."""
    spots, minutes = [], []
    for spot, length in stays:
        near = [index for index, other in enumerate(spots) if np.linalg.norm(spot - other) <= WITHIN_M]
        if near:
            minutes[near[0]] += length
        else:
            spots, minutes = [*spots, spot], [*minutes, length]
    return np.reshape(spots, (-1, 3)), np.array(minutes)


def diary_stops(fixes):
    """The times and positions of each unbroken run of fixes that the diary calls stationary."""
    seconds, space = read_timestamps(fixes["time"]), space_of(fixes)
    runs = np.cumsum((fixes["stop"].diff() != 0) | (np.diff(seconds, prepend=0) > SILENCE_S)).to_numpy()
    for run in np.unique(runs[fixes["stop"] == 1]):
        yield seconds[runs == run], space[runs == run]


def diary_as_written(fixes):
    """Each stop of 10 minutes, at its median position, even where the phone travels during it."""
    stops = [(np.median(space, axis=0), np.ptp(times) / 60) for times, space in diary_stops(fixes)]
    return distinct(stop for stop in stops if stop[1] >= STAY_S / 60)


def diary_located(fixes):
    """Wherever the phone spent 10 minutes within 100 m during a stop. A stop may have none, or several."""
    stays = []
    for times, space in diary_stops(fixes):
        seconds = np.diff(times) * (np.linalg.norm(np.diff(space, axis=0), axis=1) <= WITHIN_M)
        cells, cell = np.unique(np.round(space[:-1] / 10), axis=0, return_inverse=True)
        cells, seconds = 10 * cells, np.bincount(cell, seconds)
        near = KDTree(cells).query_ball_point(cells, WITHIN_M) if len(cells) else []
        while len(cells) and (totals := np.array([seconds[each].sum() for each in near])).max() >= STAY_S:
            members = near[totals.argmax()]
            stays.append((np.average(cells[members], axis=0, weights=seconds[members]), totals.max() / 60))
            seconds[members] = 0
    return distinct(stays)


def found_by_each(fixes, draws):
    """Each method's table of places. The diary is no input."""
    fixes = fixes[["time", "lat", "lon"]]
    try:
        points, _ = read_stay_points(fixes, Settings(), {})
    except gpusampler.InputError:  # never still
        return {}
    fit = gpusampler.fit(fixes, model="places", device="cpu", draws=draws)
    found = {"DPCluster": gpusampler.places(fit)}
    for reach in (50, 100):
        labels = DBSCAN(reach, min_samples=3).fit_predict(to_space(points.positions))
        labels = np.where(labels < 0, labels.max() + 1 + np.arange(len(labels)), labels)
        found[f"DBSCAN {reach} m"] = prune(points, labels, Thresholds())[1]
    return found


def counts(name, found, truth):
    spots, minutes = truth
    for method, places in found.items():
        near = cdist(space_of(places), spots) <= WITHIN_M
        right, recalled, spent = near.any(axis=1), near.any(axis=0), places["minutes"]
        yield {
            "data": name,
            "method": method,
            "found": len(places),
            "right": right.sum(),
            "true": len(spots),
            "recalled": recalled.sum(),
            "found_min": spent.sum(),
            "right_min": spent[right].sum(),
            "true_min": minutes.sum(),
            "recalled_min": minutes[recalled].sum(),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, help="by default, until converged; 100 for the journeys")
    parser.add_argument("--commuters", type=int, default=3)
    args = parser.parse_args()

    rows = []
    for _, fixes in pd.read_csv(args.data / "places/ssi-netherlands-2024.csv.gz").groupby("user"):
        found, truth = found_by_each(fixes, args.draws), diary_located(fixes)
        rows += counts("Dutch, located stops", found, truth)
        rows += counts("Dutch, stops as written", found, diary_as_written(fixes))
        sparse = fixes.groupby(read_timestamps(fixes["time"]) // 600).head(1)
        rows += counts("Dutch, located, a fix every 600 s", found_by_each(sparse, args.draws), truth)
    for every_s in (1, 60, 600):
        for seed in range(1, 1 + args.commuters):
            fixes, visits = simulate_commutes(7, every_s=every_s, seed=seed)
            truth = distinct(zip(space_of(visits), visits["minutes"], strict=True))
            rows += counts(f"commutes, a fix every {every_s} s", found_by_each(fixes, args.draws), truth)
    sums = pd.DataFrame(rows).groupby(["data", "method"], sort=False).sum()
    table = sums[["found", "true"]].assign(
        precision=sums["right"] / sums["found"],
        recall=sums["recalled"] / sums["true"],
        precision_by_time=sums["right_min"] / sums["found_min"],
        recall_by_time=sums["recalled_min"] / sums["true_min"],
    )
    print(table.round(2).to_string(), flush=True)

    journeys = pd.read_csv(args.data / "places/gotrack-brazil.csv.gz").groupby("user")
    found = [found_by_each(fixes, args.draws or 100) for _, fixes in journeys]
    sizes = pd.DataFrame([{method: len(places) for method, places in each.items()} for each in found])
    print(f"\nPlaces in {len(journeys)} journeys:\n{sizes.sum().astype(int).to_string()}")


if __name__ == "__main__":
    main()
