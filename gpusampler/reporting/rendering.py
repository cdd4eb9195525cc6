"""A template and its content, as HTML."""

import base64
import io
import re
from functools import cache
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from gpusampler.data.encoders import FORMULA, HARMLESS
from gpusampler.data.times import typed_time_syntax
from gpusampler.reporting.content import Chart

_SVG_POINTS_AN_INCH = 72
_RASTER_DPI = 200  # of the parts with too many points to keep as vectors


def render(template: str, **content: Any) -> str:
    """The scripts are given Python's own patterns, so that both read times and guard cells alike."""
    syntax = typed_time_syntax() | {"formula": FORMULA, "harmless": HARMLESS}
    return _templates().get_template(template).render(syntax=syntax, version=version("gpusampler"), **content)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"image": _image, "prose": _prose, "kind": lambda block: type(block).__name__}
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return templates


def _image(chart: Chart) -> str:
    """As an image's address. An SVG that is shown as an image can run no script and load nothing."""
    from matplotlib.backends.backend_svg import FigureCanvasSVG  # a page without charts needs no Matplotlib

    # Laid out here, because `savefig` would draw the whole figure once more to do that.
    figure, svg = chart.figure, io.BytesIO()
    canvas = FigureCanvasSVG(figure)
    figure.set_dpi(_SVG_POINTS_AN_INCH)
    if layout := figure.get_layout_engine():
        layout.execute(figure)
    figure.set_layout_engine("none")
    figure.set_dpi(_RASTER_DPI)
    canvas.print_svg(svg, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _prose(text: str) -> Markup:
    """Escaped, with `gpusampler ...` commands set as code."""
    parts = re.split(r"`(gpusampler [\w .-]+)`", text)
    return Markup().join(Markup("<code>{}</code>").format(x) if at % 2 else x for at, x in enumerate(parts))
