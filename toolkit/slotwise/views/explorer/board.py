"""One widget that holds all of the explorer's charts. It carries its own copy of Vega, so it needs no network."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import altair as alt
import anywidget
import traitlets
import vl_convert

from slotwise.views.charts.panel import Panel
from slotwise.views.html import STYLE

_HERE = Path(__file__).parent


@cache
def _script() -> str:
    vega_lite = ".".join(alt.VEGALITE_VERSION.split(".")[:2])
    return vl_convert.javascript_bundle((_HERE / "board.js").read_text(encoding="utf-8"), vl_version=vega_lite)


class Board(anywidget.AnyWidget):
    _css = STYLE + "".join((_HERE / name).read_text(encoding="utf-8") for name in ("explorer.css", "board.css"))
    specs = traitlets.Dict().tag(sync=True)
    panels = traitlets.Dict().tag(sync=True)

    def __init__(self, specs: Mapping[str, Any]) -> None:
        self._esm = _script()
        super().__init__(specs=dict(specs))

    def show(self, panels: Mapping[str, Panel]) -> None:
        self.panels = {
            name: {"title": panel.title, "caption": panel.caption, "rows": panel.rows.to_json(orient="records")}
            for name, panel in panels.items()
        }
