"""A fit in memory: an xarray DataTree that introduces itself in a few lines."""

import json
from html import escape

import xarray as xr

_VERDICTS = {"converged": "converged", "stable": "stable: the judged answers are within their tolerances"}


class FitTree(xr.DataTree):
    """Its groups are of this class too, and show themselves as xarray does."""

    def __repr__(self) -> str:  # type: ignore[override]  # as on DataTree
        if not self._is_whole_fit():
            return super().__repr__()
        lines = [f"  {name:<8}{value}" for name, value in self._facts().items()]
        return "\n".join([f"gpusampler fit of {self.attrs['model']}", *lines])

    def __str__(self) -> str:
        return repr(self)

    def _repr_html_(self) -> str:
        if not self._is_whole_fit():
            return super()._repr_html_()
        rows = "".join(
            f'<tr><th>{name}</th><td style="text-align: left">{escape(value)}</td></tr>'
            for name, value in self._facts().items()
        )
        return f"<p><b>gpusampler fit of {escape(self.attrs['model'])}</b></p><table>{rows}</table>"

    def _is_whole_fit(self) -> bool:
        return "gpusampler_format" in self.attrs and "posterior" in self.children

    def _facts(self) -> dict[str, str]:
        attrs, sizes = self.attrs, self["posterior"].sizes
        reading, settings = json.loads(attrs["reading"]), json.loads(attrs["settings"])
        rows = f"{reading['used']:,} of {reading['rows']:,} rows" if "used" in reading else ""
        facts = {
            "status": _VERDICTS.get(attrs["status"], f"NOT CONVERGED ({attrs['status']})"),
            "data": rows + f", with {100 * settings['holdout']:g}% held out" * bool(settings["holdout"]),
            "draws": f"{sizes.get('chain', 1)} chains of {sizes.get('draw', 1):,}, seed {settings['seed']}, "
            f"{attrs['seconds']:.1f} s on {attrs['device']}",
            "version": attrs.get("gpusampler_version", ""),
            "groups": ", ".join(self.children),
        }
        return {name: value for name, value in facts.items() if value}
