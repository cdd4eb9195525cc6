"""The points and places of a `places` fit."""

import numpy as np
import pandas as pd
from tzfpy import get_tz

from gpusampler.analysis.places import place_map
from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.reporting.findings.base import Findings
from gpusampler.trace.reading import Fit, account_of


class PlaceFindings(Findings):
    def __init__(self, fit: Fit, race: str | None = None) -> None:
        super().__init__(fit)
        if race is not None:
            raise InputError(f"a fit of places has no races: leave out {option('race')}")
        self.points, self.places = place_map(self.fit)

    @property
    def wall_clock(self) -> bool:
        """The file's times had no zone, so they are taken as the local time already."""
        return account_of(self.fit).get("wall_clock", False)

    def week(self, place: int) -> np.ndarray:
        """(7 days from Monday, 24 hours): the minutes spent at a place, in its local time."""
        points = self.points[self.points["place"] == place]
        steps = np.ceil(points["minutes"]).clip(1).astype(int).to_numpy()  # of at most a minute each
        minutes = np.repeat(points["minutes"].to_numpy() / steps, steps)
        within = np.arange(steps.sum()) - np.repeat(steps.cumsum() - steps, steps) + 0.5
        seconds = np.repeat(points["start_s"].to_numpy(), steps) + 60 * minutes * within
        zone = "UTC" if self.wall_clock else get_tz(*points[["lon", "lat"]].iloc[0])
        local = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(zone)
        return np.bincount(24 * local.day_of_week + local.hour, minutes, 7 * 24).reshape(7, 24)
