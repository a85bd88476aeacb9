"""Choosing the inputs: a sample, a case, or files by path, upload or paste."""

import tempfile
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from slotwise.errors import InputError, InputWarning
from slotwise.inputs import samples
from slotwise.inputs.readers import read_jobs, read_machines
from slotwise.policy.policy import Policy
from slotwise.studies.result import Scenario
from slotwise.views.explorer.controls import WIDE, Quietly, styled
from slotwise.views.explorer.transfer import Transfer

_YOURS, _LOADED = "As passed to explore()", "Your files"
_PARTS = {
    "policy": ("Config", "a file, config.d, or condor_config_val -dump"),
    "machines": ("Machines", "condor_status -long, or a spreadsheet"),
    "jobs": ("Jobs", "condor_history -long, or a spreadsheet"),
}
_RELEASES = ("25.7", "25.0", "24.0", "23.0", "10.0", "9.0", "8.8", "8.2", "7.8", "7.6", "7.4", "6.8")
Guard = Callable[[Callable[..., None]], Callable[..., None]]


class Loader(widgets.Accordion):
    """`on_load` may raise InputError, and all then stays as it was. `guard` shows errors on the page."""

    def __init__(self, given: dict[str, Any], on_load: Callable[[Scenario], None], guard: Guard) -> None:
        self._on_load, self._quietly = on_load, Quietly()
        self._given = {part: value for part, value in given.items() if value is not None}
        options = [(f"Synthetic: {description}", name) for name, description in samples.DESCRIPTIONS.items()]
        options += [(f"Case: {title}", name) for name, title in samples.cases().items()]
        self.picker = widgets.Dropdown(options=[(_YOURS, _YOURS)] * bool(self._given) + options, layout=WIDE)
        self.scenario, self._sources = self._picked(self.picker.value)
        # A sample's release must not pass for that of the user's own pool.
        own_release = self._given["policy"].release if isinstance(given["policy"], Policy) else ""
        self.release = widgets.Combobox(
            value=own_release,
            options=_RELEASES,
            placeholder="as condor_version prints it",
            continuous_update=False,
            layout=WIDE,
        )
        self.picker.observe(guard(self._pick), "value")
        self.release.observe(guard(self._set_release), "value")
        self.paths = {
            part: widgets.Text(placeholder=f"Path of {hint}", continuous_update=False, layout=WIDE)
            for part, (_, hint) in _PARTS.items()
        }
        self.pastes = {
            part: widgets.Textarea(placeholder="or paste here", rows=1, continuous_update=False, layout=WIDE)
            for part in _PARTS
        }
        cells = [widgets.Label("Start from"), self.picker, widgets.Label("Your release"), self.release]
        for part, (label, _) in _PARTS.items():
            self.paths[part].observe(guard(partial(self._load_path, part)), "value")
            self.pastes[part].observe(guard(partial(self._load_paste, part)), "value")
            upload = Transfer("Upload", guard(partial(self.load, part)))
            cells += [
                widgets.Label(label),
                *(styled(each, f"load-{part}") for each in (self.paths[part], upload, self.pastes[part])),
            ]
        super().__init__([styled(widgets.GridBox(cells), "loader")])
        self._describe()

    def load(self, part: str, path: Path | str, name: str | None = None) -> None:
        with warnings.catch_warnings(action="ignore", category=InputWarning):  # The page's notes say the same.
            if part != "policy":
                value: Any = read_machines(path) if part == "machines" else read_jobs(path)
            elif self.release.value:
                value = Policy.read(path, self.release.value.strip())
            else:
                raise InputError(
                    "the defaults differ between HTCondor releases", "Enter your release, and load the config again"
                )
        changes, sources = {part: value}, {part: name or Path(path).name}
        if part != "policy" and self._sources["policy"].startswith(("synthetic", "case")) and self.release.value:
            changes["policy"], sources["policy"] = Policy(self.release.value.strip()), "stock"
        self._use(replace(self.scenario, **changes), self._sources | sources)
        if self.picker.value != _LOADED:
            self._quietly(
                self.picker,
                options=[(_LOADED, _LOADED), *(each for each in self.picker.options if each[1] != _LOADED)],
                value=_LOADED,
            )
        self._loaded = self.scenario, self._sources

    def _load_path(self, part: str, change: Any) -> None:
        if (path := change.new.strip().strip("\"'")) and not self._quietly.is_on:
            try:
                self.load(part, path)
            except InputError:
                self._quietly(self.paths[part], value=change.new + " ")  # So that Enter on the same path tries again.
                raise

    def _load_paste(self, part: str, change: Any) -> None:
        if change.new.strip():
            with tempfile.TemporaryDirectory(prefix="slotwise-") as folder:
                (file := Path(folder, "pasted")).write_text(change.new, encoding="utf-8", errors="replace")
                self.load(part, file)

    def _picked(self, choice: str) -> tuple[Scenario, dict[str, str]]:
        if choice == _LOADED:
            return self._loaded
        if choice in samples.cases():
            return Scenario(*samples.case(choice)), dict.fromkeys(_PARTS, f"case {choice}")
        name, given = (samples.DEFAULT, self._given) if choice == _YOURS else (choice, {})
        parts = {part: given[part] if part in given else getattr(samples, part)(name) for part in _PARTS}
        return Scenario(**parts), {part: _origin(parts[part], None if part in given else name) for part in _PARTS}

    def _pick(self, change: Any) -> None:
        if not self._quietly.is_on:
            self._use(*self._picked(change.new))

    def _set_release(self, change: Any) -> None:
        if change.new.strip():
            self._use(replace(self.scenario, policy=self.scenario.policy.under(change.new.strip())), self._sources)

    def _use(self, scenario: Scenario, sources: dict[str, str]) -> None:
        self._on_load(scenario)
        self.scenario, self._sources = scenario, sources
        self._describe()

    def _describe(self) -> None:
        parts = [f"{_PARTS[part][0].lower()}: {source}" for part, source in self._sources.items()]
        same = set(self._sources.values())
        self.titles = (
            f"Inputs: {same.pop() if len(same) == 1 else '; '.join(parts)}; "
            f"HTCondor {getattr(self.scenario.policy, 'release', '')}",
        )


def _origin(value: Any, sample: str | None) -> str:
    sample = sample or getattr(value, "attrs", {}).get("sample")
    return f"synthetic {sample}" if sample else "as given"
