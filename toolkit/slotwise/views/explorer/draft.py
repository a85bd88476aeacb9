"""The user's work as texts that a browser can keep over a reload, and the state that they give again."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from slotwise.errors import InputError
from slotwise.views.explorer.change import Change
from slotwise.views.explorer.inputs import LOADED, POLICY, RELEASE, WHOLES, File, Inputs
from slotwise.views.explorer.state import State


def inputs_draft(state: State) -> str:
    """Paths and short pastes. Of an upload it has only the name."""
    return json.dumps([_entry(inputs) for inputs in _all_inputs(state)])


def has_uploads(state: State) -> bool:
    return any(not file.can_come_back for inputs in _all_inputs(state) for file in inputs.in_use.values())


def restored(state: State, inputs_json: str, change_json: str, given: Mapping[str, Any]) -> State:
    """Paths are read again. A file that does not come back is named, and the change waits for it."""
    entries = json.loads(inputs_json)
    if inputs_json != inputs_draft(state):
        state = replace(state, change=Change())
        for entry in entries:
            state = _with_entry(state, entry, given)
    inputs, was_in_use = state.inputs, entries[-1]["in_use"]
    missing = {
        part: replace(file, waiting_change=change_json)
        for part, file in inputs.not_in_use.items()
        if part in was_in_use and part not in inputs.in_use
    }
    state = replace(state, inputs=replace(inputs, not_in_use={**inputs.not_in_use, **missing}))
    change = Change.of_json(change_json)
    if change.is_empty:
        return replace(state, change=Change())
    if whole := next((file for part, file in missing.items() if part in WHOLES), None):
        words = "; ".join([*change.text.splitlines(), *change.rest_as_comments.splitlines()])
        return state.with_notice(f"Your change comes back when you load {whole.name} again: `{words}`")
    return state.with_carried(change, "Your change is back, as you left it.")


def _all_inputs(state: State) -> list[Inputs]:
    is_set_aside = state.set_aside and state.inputs.choice != LOADED
    return [state.set_aside, state.inputs] if is_set_aside and state.set_aside else [state.inputs]


def _entry(inputs: Inputs) -> dict[str, Any]:
    def named(files: Mapping[str, File]) -> dict[str, list[str]]:
        return {part: [each.name, each.typed_path, each.pasted, each.waiting_change] for part, each in files.items()}

    release = inputs.scenario.policy.release
    is_still_needed = RELEASE in inputs.refusals and POLICY not in inputs.sample_parts
    return {
        "start": inputs.start,
        "typed_release": release if is_still_needed else inputs.usable_release,
        "other_release": "" if release == inputs.own_release else release,
        "in_use": named(inputs.in_use),
        "not_in_use": named(inputs.not_in_use),
    }


def _with_entry(state: State, entry: Mapping[str, Any], given: Mapping[str, Any]) -> State:
    state = replace(state, inputs=replace(state.inputs, release=entry["typed_release"]))
    if entry["start"] != LOADED and entry["start"] != state.inputs.choice:
        state = state.with_start(entry["start"], given)
    for part, fields in entry["in_use"].items():
        state = _with_file(state, part, *fields)
    if entry["other_release"]:
        state = state.with_release(entry["other_release"])
    for part, fields in entry["not_in_use"].items():
        state = _with_file(state, part, *fields)
    return state


def _with_file(state: State, part: str, name: str, typed_path: str, pasted: str, waiting_change: str) -> State:
    file = File.at(typed_path) if typed_path else File.pasted_as(pasted) if pasted else File(name)
    if file == state.inputs.in_use.get(part):
        return state
    file = replace(file, waiting_change=waiting_change)
    if file.can_come_back:
        return state.with_file(part, file)
    error = InputError(f"{name} was uploaded or pasted, and is not kept over a reload", "Load it again")
    return replace(state, inputs=state.inputs.refused(part, file, error))
