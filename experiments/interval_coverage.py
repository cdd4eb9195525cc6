"""How often 90% intervals for shifts and scales hold the truth, over simulated fields.

    python experiments/interval_coverage.py [--fields 40]

Each field has curves of its own: a shift by sex and age, and for `fair` also a spread that grows with age.
They are smooth, and are not drawn from the models' priors. Shifts and scales are against men of 28, at ages
20 to 65.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from study import markdown

import gpusampler

RUNNERS, AGES, TYPICAL_MIN = 6000, np.arange(20, 66, 5), 235


def curves(rng: np.random.Generator, stretched: bool) -> pd.DataFrame:
    table = pd.MultiIndex.from_product([["M", "F"], range(18, 76)], names=["sex", "age"]).to_frame()
    years, is_woman = table["age"] - 28, table["sex"] == "F"
    wave = np.sin(years / rng.uniform(9, 15))
    shift = rng.uniform(0.01, 0.04) * years**2 + rng.normal(0, 4) * wave
    shift += is_woman * (rng.uniform(15, 35) + rng.normal(0, 0.2) * years)
    spread = np.exp(rng.normal(0, 0.004) * years + is_woman * rng.normal(0, 0.08))
    return pd.DataFrame({"shift_min": shift, "scale": spread if stretched else 1.0})


def covered(model: str, seed: int) -> dict[str, float]:
    """The field is symmetric on the model's own scale, so its middle is its median."""
    rng, stretched = np.random.default_rng(seed), model == "fair"
    truth = curves(rng, stretched)
    sexes, ages = rng.choice(["M", "F"], RUNNERS), np.minimum(18 + rng.gamma(4.5, 5, RUNNERS), 75).astype(int)
    own = truth.loc[list(zip(sexes, ages, strict=True))]
    noise = rng.normal(rng.choice([-0.15, 0, 0.15], RUNNERS, p=[0.27, 0.46, 0.27]), 0.09)
    if stretched:
        middle = TYPICAL_MIN + own["shift_min"]
        minutes = middle * np.exp(noise * own["scale"] * TYPICAL_MIN / middle)
    else:
        minutes = TYPICAL_MIN * (1 + noise) + own["shift_min"]
    field = pd.DataFrame({"sex": sexes, "age": ages, "finish_s": 60 * minutes.to_numpy()})
    draws = gpusampler.fit(field, model=model, seed=seed, draws=150)["posterior"].to_dataset().sel(age=AGES)
    shares = {}
    for name in ("shift_min", "scale")[: 1 + stretched]:
        low, high = (draws[name].quantile(level, ("chain", "draw")).to_series() for level in (0.05, 0.95))
        shares[f"`{model}` {name}"] = truth[name][low.index].between(low, high).mean()
    return shares


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--fields", type=int, default=40)
    seeds = range(parser.parse_args().fields)
    warnings.simplefilter("ignore")
    shares = 100 * pd.DataFrame([covered("addp", seed) | covered("fair", seed) for seed in seeds])
    table = shares.agg(["mean", "sem"]).T.round(1).set_axis(["covered, %", "standard error"], axis=1)
    print(markdown("90% intervals", table.rename_axis("quantity").reset_index()))


if __name__ == "__main__":
    main()
