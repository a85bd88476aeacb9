"""The browser's tab: it keeps a draft of the user's work over a reload, and shows it if the kernel has gone."""

import hashlib
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from slotwise.inputs.table_source import fingerprint
from slotwise.policy.policy import Policy
from slotwise.policy.statements import config_lines
from slotwise.views.explorer.controls import Mover, styled
from slotwise.views.explorer.draft import has_uploads, inputs_draft, restored
from slotwise.views.explorer.inputs import Inputs
from slotwise.views.explorer.state import State

_HERE = Path(__file__).parent


class BrowserTab(anywidget.AnyWidget):
    """A draft goes only to an explorer that was opened in the same way, which `key` stands for."""

    _esm = (_HERE / "tab.js").read_text(encoding="utf-8")
    _css = (_HERE / "tab.css").read_text(encoding="utf-8")
    key, inputs, change, config, rest = (traitlets.Unicode().tag(sync=True) for _ in range(5))
    has_work, has_uploads = (traitlets.Bool().tag(sync=True) for _ in range(2))

    def __init__(self, opening: State, given: Mapping[str, Any], move: Mover) -> None:
        self._given, self._move = given, move
        self._opening = inputs_draft(opening), opening.change.as_json()
        self._drawn: Inputs | None = None
        notebook = os.environ.get("JPY_SESSION_NAME")
        origin = ascii([notebook, Path.cwd(), self._opening, *map(_identity, given.values())])
        super().__init__(key=hashlib.sha256(origin.encode()).hexdigest())
        styled(self, "browser-tab")
        self.on_msg(self._answer)

    def draw(self, state: State) -> None:
        with self.hold_sync():
            if state.inputs is not self._drawn:
                self._drawn, self.inputs, self.has_uploads = state.inputs, inputs_draft(state), has_uploads(state)
            self.change, self.config = state.change.as_json(), state.change.text
            self.rest = state.change.rest_as_comments
            self.has_work = (self.inputs, self.change) != self._opening

    def _answer(self, _: Any, message: dict[str, Any], __: Any) -> None:
        if "draft" in message:
            self._move(partial(self._with_draft, message["draft"]), self)
        self.send({"hasRestored": "draft" in message})

    def _with_draft(self, draft: Mapping[str, Any], state: State) -> State:
        """JupyterLab's kernel outlasts a reload, and what it holds by now is not overwritten."""
        if (draft["inputs"], draft["change"]) != (self.inputs, self.change):
            if self.has_work:
                return state
            state = restored(state, draft["inputs"], draft["change"], self._given)
        return state if draft["typed"] is None else state.with_text(draft["typed"])


def _identity(part: Any) -> object:
    return (part.release, *config_lines(part.statements)) if isinstance(part, Policy) else fingerprint(part)
