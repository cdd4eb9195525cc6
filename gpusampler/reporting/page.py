"""`report`: a fit as one self-contained page."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import matplotlib.style
import xarray as xr
from threadpoolctl import threadpool_limits

from gpusampler.core.errors import UnconvergedWarning
from gpusampler.data.output import check_output, write_text
from gpusampler.families.finish.family import FINISH
from gpusampler.families.places.family import PLACES
from gpusampler.families.registry import family_of, file_models
from gpusampler.reporting.content import Story
from gpusampler.reporting.findings.chains import ChainFindings
from gpusampler.reporting.findings.finish import FinishFindings
from gpusampler.reporting.findings.places import PlaceFindings
from gpusampler.reporting.findings.splits import SplitFindings
from gpusampler.reporting.rendering import render
from gpusampler.reporting.sections import centiles, diagnostics, finish, places, splits, years
from gpusampler.reporting.sections.model import model_section
from gpusampler.reporting.sections.predictive import predictive_sections
from gpusampler.trace.reading import Fit, caveat, open_fit, require_model

_SVG_SETTINGS = {
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "gpusampler",  # the same fit gives the same bytes
    "axes.titley": 1.0,  # or each title's place is searched for, at every step of the layout
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
}
_NO_DRAWS = Story(
    "Report", "The fit has no draws yet", "It has not finished its warm-up, so it has no results."
)


def report(
    fit: Fit,
    output: str | os.PathLike[str] | None = None,
    *,
    race: str | None = None,
    title: str | None = None,
) -> str:
    """The page's HTML, which is also written to `output` if that is given.

    `race` is the fitted race or course that the page is about; by default, the course with most runners.
    `title` stands above the headline, in place of that name.
    """
    check_output(output)
    tree = open_fit(fit)
    require_model(tree, file_models(), "report")
    with _own_settings():
        chains, has_draws = ChainFindings(tree), tree["posterior"].sizes["draw"] > 0
        story = _story(tree, race) if has_draws else _NO_DRAWS
        if has_draws and family_of(tree.attrs["model"]) is FINISH:
            story = replace(story, sections=[*story.sections, *predictive_sections(tree, race)])
        checks = [diagnostics.convergence_section(chains)] if has_draws else []
        html = render(
            "page.html",
            story=story,
            title=title or story.subject,
            alert=diagnostics.alert(chains),
            checks=[model_section(tree), *checks, diagnostics.data_section(chains)],
            model=tree.attrs["model"],
        )
    if output is not None:
        write_text(html, output)
    if message := caveat(tree):
        warnings.warn(message, UnconvergedWarning, stacklevel=2)
    return html


def _story(fit: xr.DataTree, race: str | None) -> Story:
    family = family_of(fit.attrs["model"])
    if "outcome_column" in fit["constant_data"]:
        return centiles.story(fit, race)
    if family is FINISH:
        return finish.story(FinishFindings(fit, race))
    if family is PLACES:
        return places.story(PlaceFindings(fit, race))
    if family.forecaster:
        story = splits.story(found := SplitFindings(fit, race))
        return replace(story, sections=[*story.sections, *years.split_years_sections(found)])
    return Story("Report", f"A fit of {fit.attrs['model']}", "This model's page shows its diagnostics alone.")


@contextmanager
def _own_settings() -> Iterator[None]:
    """Keeps the user's Matplotlib style off the page, and each table's own warning off the terminal."""
    # The matrices are small, so more BLAS threads would only spin.
    with (
        matplotlib.style.context(["default", _SVG_SETTINGS]),
        warnings.catch_warnings(),
        threadpool_limits(1),
    ):
        warnings.simplefilter("ignore", UnconvergedWarning)
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield
