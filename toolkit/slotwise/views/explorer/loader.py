"""The Inputs section: the boxes in which a sample, a site, a study or single files are chosen."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from slotwise.inputs import samples
from slotwise.views.explorer.controls import WIDE, Mover, Quietly, styled, toggle
from slotwise.views.explorer.inputs import GIVEN, LOADED, PARTS, POLICY, RELEASE, SITE, STUDY, File
from slotwise.views.explorer.state import State
from slotwise.views.explorer.transfer import Pastes, Transfer
from slotwise.views.html import escaped, with_code

_LABELS = {SITE: "Whole site", STUDY: "Saved study", RELEASE: "Release", **PARTS}
_PLACEHOLDERS = {
    SITE: "Path of a folder or archive",
    STUDY: "Path of a saved study",
    POLICY: "Path of a file, config.d, or condor_config_val -dump",
    "machines": "Path of condor_status -long, or a spreadsheet",
    "jobs": "Path of condor_history -long, or a spreadsheet",
}
_HINTS = {
    SITE: "To make one, run `slotwise import --out pool` on a submit machine.",
    STUDY: "A file from Save study. It brings its inputs and its change.",
}
_RELEASES = ("25.14", "25.7", "25.0", "24.0", "23.0", "10.0", "9.0", "8.8", "8.2", "7.8", "7.6", "7.4", "6.8")
_NO_FILE = File("")
_LONGEST_KEPT_PASTE_BYTES = 500_000
"""Such a paste stays in its box, and three of them fit in what a browser keeps over a reload."""


class Loader(widgets.Accordion):
    def __init__(self, given: Mapping[str, Any], move: Mover) -> None:
        self._move, self._quietly = move, Quietly(self._with_sign_of_reading)
        self._starts = [(GIVEN, GIVEN)] if given else []
        self._starts += [(f"Synthetic: {description}", name) for name, description in samples.DESCRIPTIONS.items()]
        self._starts += [(f"Case: {title}", name) for name, title in samples.cases().items()]
        self.picker = widgets.Dropdown(options=self._starts, layout=WIDE)
        self.release = widgets.Combobox(
            options=_RELEASES, placeholder="as condor_version prints it", continuous_update=False, layout=WIDE
        )
        self.paths = {
            part: widgets.Text(placeholder=hint, continuous_update=False, layout=WIDE)
            for part, hint in _PLACEHOLDERS.items()
        }
        self.pastes = {
            part: widgets.Textarea(placeholder="or paste here", rows=1, continuous_update=False, layout=WIDE)
            for part in PARTS
        }
        self._quietly.on_edit(self.picker, lambda state, choice: state.with_start(choice, given))
        self._quietly.on_edit(self.release, State.with_release)
        for part, box in self.pastes.items():
            self._quietly.on_edit(box, partial(_with_typed_text, part))
        for part, box in self.paths.items():
            self._quietly.on_edit(box, partial(_with_path, part))
            box.on_msg(partial(self._read_again, part))

        self.remarks = {part: styled(widgets.HTML(), "input-hint" if part in _HINTS else "in-use") for part in _LABELS}
        self._rows = {part: self._row(part) for part in _LABELS}
        self.site_summary = styled(widgets.HTML(), "site-summary")
        hint = styled(widgets.HTML("A made-up pool, or a question from the HTCondor mailing lists."), "input-hint")
        sections = [
            styled(widgets.Box([widgets.Label("Start from"), self.picker, hint]), "input-row"),
            _subheading("Your own pool", "Type a path on the machine where Slotwise runs and press Enter, or upload."),
            self._rows[SITE],
            self._rows[STUDY],
            self.site_summary,
            _subheading("Or single files", "Each replaces one part, in any order. A paste loads at once."),
            *(self._rows[part] for part in (RELEASE, *PARTS)),
            Pastes(),
        ]
        super().__init__([styled(widgets.VBox(sections), "loader")])

    def _row(self, part: str) -> Any:
        boxes = [self.release]
        if part != RELEASE:
            boxes = [self.paths[part], Transfer("Upload", partial(self._received, part), takes_pastes=part in PARTS)]
        if part in PARTS:
            boxes.append(self.pastes[part])
        dismiss = styled(widgets.Button(description="Dismiss", tooltip="Go on with what is in use"), "dismiss")
        dismiss.on_click(partial(self._move, lambda state: state.without_refusal(part)))
        cells = [widgets.Label(_LABELS[part]), *boxes, self.remarks[part], dismiss]
        return styled(widgets.Box(cells), "input-row", f"load-{part}")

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
        in_use = {part: file.name for part, file in inputs.in_use.items()}
        in_use |= {**inputs.origins, RELEASE: f"HTCondor {inputs.scenario.policy.release}"}
        for part, remark in self.remarks.items():
            words = f"In use: {escaped(in_use[part])}" if part in in_use else with_code(_HINTS[part])
            remark.value = f"Not loaded. {words}" if part in inputs.refusals else words
            toggle(self._rows[part], "refused", part in inputs.refusals)
        self.site_summary.value = inputs.site_summary and f"<pre>{escaped(inputs.site_summary)}</pre>"
        self.titles = (f"Inputs: {inputs.title}",)

    def _with_sign_of_reading(self, move: Any, box: Any) -> None:
        for part, row in self._rows.items():
            if box in row.children:
                self.remarks[part].value = "Reading…"
        self._move(move, box)

    def _read_again(self, part: str, box: Any, *_: Any) -> None:
        """Enter was pressed on the same path."""
        if box.value.strip():
            self._with_sign_of_reading(lambda state: _with_path(part, state, box.value), box)

    def _received(self, part: str, path: Path, is_paste: bool) -> None:
        file = File(path.name, str(path))
        if is_paste and path.stat().st_size <= _LONGEST_KEPT_PASTE_BYTES:
            file = File.pasted_as(path.read_bytes().decode().replace("\r\n", "\n"))
        elif part == POLICY:  # The upload is removed, and another release has to read a config again.
            file = File(path.name, content=path.read_bytes())
        self._move(lambda state: state.with_file(part, file), None)


def _subheading(title: str, words: str) -> Any:
    return styled(widgets.HTML(f"<b>{title}</b> {words}"), "input-heading")


def _with_path(part: str, state: State, text: str) -> State:
    return state.with_file(part, File.at(text)) if text.strip(" \t\"'") else state.without_refusal(part)


def _with_typed_text(part: str, state: State, text: str) -> State:
    return state.with_file(part, File.pasted_as(text)) if text.strip() else state.without_refusal(part)
