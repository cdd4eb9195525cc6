"""What the experiments on real results share: finding the races, keeping their fits, and printing tables."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

import gpusampler

NYC = [f"nyc-{year}" for year in range(2006, 2012)]
BOSTON = [f"boston-{year}" for year in (2009, 2010, 2011, 2012, 2015, 2017, 2018)]
CITIES = ["nyc-2010", "nyc-2011", "boston-2010", "boston-2011", "london-2014", "london-2015"]
AGE_FACTORS = "marathon-age-factors"


class Study:
    def __init__(self, data: Path, folder: Path, draws: int | None) -> None:
        self.data, self.folder, self.draws = data, folder, draws
        self._fits: dict[str, xr.DataTree] = {}
        folder.mkdir(parents=True, exist_ok=True)

    def find(self, name: str) -> Path | None:
        """A file of any format, anywhere under the data folder."""
        found = sorted(self.data.rglob(f"{name}.*"))
        if len(found) > 1:
            raise gpusampler.InputError(f"{name} is in more than one file: {', '.join(map(str, found))}")
        return found[0] if found else None

    def files(self, names: Sequence[str]) -> list[Path]:
        found = {name: self.find(name) for name in names}
        if missing := [name for name, path in found.items() if path is None]:
            raise gpusampler.InputError(
                f"{self.data} has no file for {', '.join(missing)}: see data/README.md"
            )
        return [path for path in found.values() if path]

    def fit(self, name: str, files: Sequence[Path], **options: Any) -> xr.DataTree:
        """Uses a finished fit again, resumes a stopped one, and refuses one of other data or settings."""
        if name not in self._fits:
            print(name, file=sys.stderr)
            options |= {"draws": self.draws, "warmup": self.draws} if self.draws else {}
            fit = gpusampler.fit(files, self.folder / f"{name}.h5", resume=True, progress=True, **options)
            if fit.attrs["status"] == "interrupted":
                raise KeyboardInterrupt
            self._fits[name] = fit
        return self._fits[name]

    def unconverged(self) -> list[str]:
        return [name for name, fit in self._fits.items() if not fit.attrs["converged"]]


def study_parser(description: str | None, parts: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--draws", type=int, help="a quick trial, in place of running until converged")
    return parser


def markdown(title: str, table: pd.DataFrame) -> str:
    lines = [list(map(str, table.columns)), ["---"] * table.shape[1], *table.astype(str).to_numpy()]
    return "\n".join([f"### {title}", "", *(f"| {' | '.join(line)} |" for line in lines), ""])
