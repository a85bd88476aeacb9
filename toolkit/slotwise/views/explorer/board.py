"""One widget that holds all of the explorer's charts. It carries its own copy of Vega, so it needs no network."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import anywidget
import traitlets
import vl_convert

from slotwise.views.charts.panel import VEGA_LITE_VERSION, Panel
from slotwise.views.html import STYLE

_HERE = Path(__file__).parent


@cache
def _vega() -> str:
    return vl_convert.javascript_bundle("export default vegaEmbed;", vl_version=VEGA_LITE_VERSION)


class Board(anywidget.AnyWidget):
    _esm = (_HERE / "board.js").read_text(encoding="utf-8")
    _css = STYLE + "".join((_HERE / name).read_text(encoding="utf-8") for name in ("explorer.css", "board.css"))
    vega = traitlets.Unicode().tag(sync=True)
    """Not a part of `_esm`: anywidget gives up for good on a script that takes over two seconds to load."""
    specs = traitlets.Dict().tag(sync=True)
    panels = traitlets.Dict().tag(sync=True)

    def __init__(self, specs: Mapping[str, Any]) -> None:
        super().__init__(vega=_vega(), specs=dict(specs))

    def show(self, panels: Mapping[str, Panel]) -> None:
        self.panels = {
            name: {"title": panel.title, "caption": panel.caption, "rows": panel.rows.to_json(orient="records")}
            for name, panel in panels.items()
        }
