"""Outputs that a saved notebook can show again, with no kernel and no network."""

import base64
from collections.abc import Mapping
from typing import Any

import ipywidgets as widgets
from altair.vegalite.v6.display import jupyter_renderer
from IPython.display import display

from slotwise.views.drawing import chart_as_vega_and_png

_VEGA, _PNG = "application/vnd.vega.v5+json", "image/png"
_PIXELS_A_POINT = 2
_OUTPUT, _NOTE = ".jp-OutputArea-child", ".slotwise-saved"
# JupyterLab puts bare text where it finds no widget. The note stands in for that text, and is hidden otherwise.
# An untrusted notebook loses its styles and its widgets, and so shows the note too.
# With `:has(*)` the browser would restyle all of the controls at each change within them.
_SAVED_NOTE = f"""<style>
{_NOTE}, {_OUTPUT}:has({_NOTE}):has(+ {_OUTPUT} .jp-OutputArea-output .jupyter-widgets) {{ display: none !important; }}
.jp-NotebookPanel {_NOTE} {{ display: block !important; }}
{_OUTPUT}:has({_NOTE}) + {_OUTPUT} .jp-OutputArea-output:not(:has(> div)) {{ visibility: hidden; }}
</style><p class="{_NOTE[1:]}">These controls need a running kernel.
If they do not appear, choose <b>Run &gt; Run All Cells</b>.</p>"""


def chart_output(spec: Mapping[str, Any]) -> Any:
    """An Altair renderer. JupyterLab draws the Vega, with its tooltips; an untrusted notebook shows the picture."""
    if "rows" not in spec.get("datasets", {}):  # The user's own chart, whose data may be a URL.
        return jupyter_renderer(dict(spec), offline=True)
    # The Vega-Lite in JupyterLab is older than Altair's, so it gets the compiled chart.
    vega, png = chart_as_vega_and_png(spec, _PIXELS_A_POINT)
    width_px = int.from_bytes(png[16:20]) // _PIXELS_A_POINT
    title = spec.get("title")
    lines = title.get("text") if isinstance(title, dict) else None
    plain = " ".join(lines) if isinstance(lines, list) else "A chart"
    output = {_VEGA: vega, _PNG: base64.b64encode(png).decode(), "text/plain": plain}
    return output, {_PNG: {"width": width_px}, _VEGA: {"embed_options": {"actions": False, "renderer": "svg"}}}


class LiveBox(widgets.VBox):
    """Controls that need their kernel. Their saved output says so, in place of "model not found"."""

    def _ipython_display_(self) -> None:
        display({"text/html": _SAVED_NOTE, "text/plain": ""}, raw=True)
        display(self._repr_mimebundle_() | {"text/plain": ""}, raw=True)
