"""The boxes in which the inputs are chosen."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from slotwise.inputs import samples
from slotwise.views.explorer.controls import WIDE, Mover, Quietly, styled
from slotwise.views.explorer.inputs import GIVEN, LOADED, PARTS, POLICY, SITE, File
from slotwise.views.explorer.state import State
from slotwise.views.explorer.transfer import Transfer
from slotwise.views.html import escaped

_HINTS = {
    SITE: "a folder or archive, as slotwise import writes it",
    POLICY: "a file, config.d, or condor_config_val -dump",
    "machines": "condor_status -long, or a spreadsheet",
    "jobs": "condor_history -long, or a spreadsheet",
}
_RELEASES = ("25.14", "25.7", "25.0", "24.0", "23.0", "10.0", "9.0", "8.8", "8.2", "7.8", "7.6", "7.4", "6.8")
_NO_FILE = File("")


class Loader(widgets.Accordion):
    def __init__(self, given: Mapping[str, Any], move: Mover) -> None:
        self._move, self._quietly = move, Quietly(move)
        self._starts = [(GIVEN, GIVEN)] if given else []
        self._starts += [(f"Synthetic: {description}", name) for name, description in samples.DESCRIPTIONS.items()]
        self._starts += [(f"Case: {title}", name) for name, title in samples.cases().items()]
        self.picker = widgets.Dropdown(options=self._starts, layout=WIDE)
        self.release = widgets.Combobox(
            options=_RELEASES, placeholder="as condor_version prints it", continuous_update=False, layout=WIDE
        )
        self.paths = {
            part: widgets.Text(placeholder=f"Path of {hint}", continuous_update=False, layout=WIDE)
            for part, hint in _HINTS.items()
        }
        self.pastes = {
            part: widgets.Textarea(placeholder="or paste here", rows=1, continuous_update=False, layout=WIDE)
            for part in PARTS
        }
        self._quietly.on_edit(self.picker, lambda state, choice: state.with_start(choice, given))
        self._quietly.on_edit(self.release, State.with_release)
        cells = [widgets.Label("Start from"), self.picker, widgets.Label("Your release"), self.release]
        for part, box in self.pastes.items():
            self._quietly.on_edit(box, partial(_with_paste, part))
        for part, label in {SITE: "Whole site", **PARTS}.items():
            self._quietly.on_edit(self.paths[part], partial(_with_path, part))
            self.paths[part].on_msg(partial(self._read_again, part))
            last = self.pastes.get(part) or widgets.Label("or give its parts below")
            row = self.paths[part], Transfer("Upload", partial(self._uploaded, part)), last
            cells += [widgets.Label(label), *(styled(each, f"load-{part}") for each in row)]
        self.site_summary = styled(widgets.HTML(), "site-summary")
        super().__init__([styled(widgets.GridBox([*cells, self.site_summary]), "loader")])

    @property
    def fields(self) -> list[Any]:
        return [self.picker, self.release, *self.paths.values(), *self.pastes.values()]

    def draw(self, state: State) -> None:
        inputs = state.inputs
        own = [(LOADED, LOADED)] if inputs.choice == LOADED or state.set_aside else []
        self._quietly(self.picker, options=(*own, *self._starts), value=inputs.choice)
        self._quietly(self.release, value=inputs.release)
        for part, box in self.paths.items():
            self._quietly(box, value=inputs.files.get(part, _NO_FILE).typed_path)
        for part, box in self.pastes.items():
            self._quietly(box, value=inputs.files.get(part, _NO_FILE).pasted)
        self.site_summary.value = inputs.site_summary and f"<pre>{escaped(inputs.site_summary)}</pre>"
        self.titles = (f"Inputs: {inputs.title}",)

    def _read_again(self, part: str, box: Any, *_: Any) -> None:
        """Enter was pressed on the same path."""
        if box.value.strip():
            self._move(lambda state: _with_path(part, state, box.value), box)

    def _uploaded(self, part: str, path: Path) -> None:
        # The upload is removed, and another release has to read a config again.
        file = File(path.name, content=path.read_bytes()) if part == POLICY else File(path.name, str(path))
        self._move(lambda state: state.with_file(part, file), None)


def _with_path(part: str, state: State, text: str) -> State:
    if path := text.strip().strip("\"'"):
        return state.with_file(part, File(Path(path).name or path, path, typed_path=text))
    return state.without_refusal(part)


def _with_paste(part: str, state: State, text: str) -> State:
    if text.strip():
        return state.with_file(part, File("pasted", content=text.encode(errors="replace"), pasted=text))
    return state.without_refusal(part)
