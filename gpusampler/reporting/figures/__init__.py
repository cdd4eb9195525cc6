"""The report's figures. Each takes a fit or a trace's path, and returns a Matplotlib figure."""

from gpusampler.reporting.figures.ages import age_curves, cluster_curves, course_curves, sex_gap
from gpusampler.reporting.figures.centiles import centile_chart
from gpusampler.reporting.figures.chains import ranks, traces
from gpusampler.reporting.figures.field import cluster_weights, densities
from gpusampler.reporting.figures.grading import fairness, standard_shares, standard_times
from gpusampler.reporting.figures.maps import place_closeups, place_map
from gpusampler.reporting.figures.pacing import course_profile, forecast_fan, pacing_patterns, pattern_shares
from gpusampler.reporting.figures.race_day import arrival_counts
from gpusampler.reporting.figures.years import slower_years

__all__ = [
    "age_curves",
    "arrival_counts",
    "centile_chart",
    "cluster_curves",
    "cluster_weights",
    "course_curves",
    "course_profile",
    "densities",
    "fairness",
    "forecast_fan",
    "pacing_patterns",
    "pattern_shares",
    "place_closeups",
    "place_map",
    "ranks",
    "sex_gap",
    "slower_years",
    "standard_shares",
    "standard_times",
    "traces",
]
