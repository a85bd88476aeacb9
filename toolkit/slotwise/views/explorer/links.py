"""The names of the views, and buttons within a text. gestures.js sends a button's request to the explorer."""

import json
import re
from collections.abc import Iterable
from html import escape

from slotwise.views.document import Block
from slotwise.views.html import blocks_as_html

DIAGNOSIS, ADVICE, BACKTEST = ABOUT_TODAY = ("Diagnosis", "Advice", "Backtest")
WASTE, FIT_MAP, FORMULAS, MACHINES, JOBS, RISK, VMS, HARDWARE = ABOUT_THE_CHANGE = (
    *("Waste", "Fit map", "Formulas", "Machines"),
    *("Jobs", "Risk", "VMs", "Hardware"),
)
COMPARE, EXPORT = DECIDING = ("Compare", "Export")
SHOW, TRY, TAKE_OPTION, UNPIN, SEARCH = "show", "try", "take option", "unpin", "search"

_VIEW_OF_COMMAND = {
    **dict.fromkeys(["diagnose", "recommend"], DIAGNOSIS),
    **dict.fromkeys(["explain", "formula"], FORMULAS),
    **{"advise": ADVICE, "backtest": BACKTEST, "risk": RISK, "vms": VMS, "compare": COMPARE, "rollout": EXPORT},
}
_COMMAND = re.compile(rf"<code>(?:slotwise |sw\.)?({'|'.join(_VIEW_OF_COMMAND)})</code>")


def button(label: str, request: str, argument: object = "", style: str = "button") -> str:
    """`style` is button, primary or link."""
    message = escape(json.dumps([request, argument]))
    return f'<button type="button" class="slotwise-{style}" data-request="{message}">{escape(label)}</button>'


def link_to(view: str, label: str = "") -> str:
    return button(label or f"the {view} view", SHOW, view, "link")


def with_links(html: str) -> str:
    """On this page, a view does what a command does elsewhere."""
    return _COMMAND.sub(lambda found: link_to(_VIEW_OF_COMMAND[found[1]]), html)


def as_linked_html(blocks: Iterable[Block]) -> str:
    return with_links(blocks_as_html(blocks))
