"""What the findings of every model share."""

from typing import Self

import xarray as xr

from gpusampler.trace.reading import Fit, is_reliable, open_fit


class Findings:
    def __init__(self, fit: Fit, race: str | None = None) -> None:
        self.fit: xr.DataTree = open_fit(fit)
        self.converged = is_reliable(self.fit)  # or stable: the page needs no warning

    @classmethod
    def of(cls, fit: "Fit | Findings", race: str | None = None) -> Self:
        """These findings if they are already made, or else new ones."""
        if isinstance(fit, cls) and race is None:
            return fit
        return cls(fit.fit if isinstance(fit, Findings) else fit, race)


Source = Fit | Findings
