"""Any fit's diagnostics."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from gpusampler.analysis.summary import summary
from gpusampler.core.errors import InputError
from gpusampler.mcmc.quantities import entry_count, entry_name
from gpusampler.reporting.findings.base import Findings

_PLOTTED = 4


class ChainFindings(Findings):
    @cached_property
    def summary(self) -> pd.DataFrame:
        return summary(self.fit)

    @cached_property
    def worst(self) -> pd.DataFrame:
        """Each variable's entry with the highest R-hat, and how many `entries` it stands for."""
        by_variable = self.summary["r_hat"].fillna(0).groupby(self.summary["variable"], sort=False)
        return self.summary.loc[by_variable.idxmax()].assign(entries=by_variable.size().to_numpy())

    def draws(self, quantities: Sequence[str] | None = None) -> dict[str, np.ndarray]:
        """(chains, draws) of each quantity. By default, the worst that convergence waits for."""
        if self.summary.empty:
            raise InputError("the fit has no draws yet, as it is still in warm-up: let it run, or resume it")
        if quantities is None:
            worst = self.worst[self.worst["role"] != "shown"]
            quantities = worst.sort_values("r_hat", ascending=False, kind="stable").index[:_PLOTTED]
        return {quantity: self._draws_of(quantity) for quantity in quantities}

    def _draws_of(self, quantity: str) -> np.ndarray:
        if quantity not in self.summary.index:
            raise InputError(f"the fit has no quantity {quantity!r}: `gpusampler summary --json` lists them")
        name = self.summary["variable"][quantity]
        values = self.fit["posterior"].data_vars[name]
        dims, coords = (
            list(map(str, values.dims[2:])),
            {str(k): v.to_numpy() for k, v in values.coords.items()},
        )
        labels = [entry_name(name, dims, values.shape[2:], coords, at) for at in range(entry_count(values))]
        return values.to_numpy().reshape(*values.shape[:2], -1)[..., labels.index(quantity)]
