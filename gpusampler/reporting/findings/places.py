"""The points and places of a `places` fit."""

from gpusampler.analysis.places import place_map
from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.reporting.findings.base import Findings
from gpusampler.trace.reading import Fit


class PlaceFindings(Findings):
    def __init__(self, fit: Fit, race: str | None = None) -> None:
        super().__init__(fit)
        if race is not None:
            raise InputError(f"a fit of places has no races: leave out {option('race')}")
        self.points, self.places = place_map(self.fit)
