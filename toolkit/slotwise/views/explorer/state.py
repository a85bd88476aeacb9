"""The explorer's one state, and the moves that each give a new one. No widget is known here."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from slotwise.errors import InputError
from slotwise.policy.policy import Policy
from slotwise.policy.statements import config_lines
from slotwise.results import Scenario
from slotwise.studies.check.finding import ERROR, TYPOS
from slotwise.studies.saved import Study
from slotwise.views.explorer.config_text import text_of, with_lines
from slotwise.views.explorer.inputs import LOADED, POLICY, RELEASE, File, Inputs
from slotwise.views.explorer.view_model import History


class Mistake(NamedTuple):
    """What a control was given and could not take."""

    error: str
    text: str | None = None
    """For its box, if it was typed there."""


@dataclass(frozen=True)
class Change:
    """All that the user has laid over the inputs, as typed. Undo goes back through these."""

    text: str = ""
    """The config box: the whole change from today's policy."""
    error: str = ""
    """What is wrong with that text."""
    working_text: str = ""
    """The same as `text`; while that has an error, the last one that worked, with the controls' moves since."""
    mistakes: Mapping[str, Mistake] = field(default_factory=dict)
    """By the pattern of the control's knobs."""
    pin: str | None = None
    """An earlier text, to compare with."""
    is_untried: bool = False
    """Whether it was made on other inputs."""


@dataclass(frozen=True, eq=False)
class State:
    """A move never raises InputError for what the user typed: the new state holds the text and its error."""

    inputs: Inputs
    history: History
    """What has been worked out from the inputs."""
    change: Change = field(default_factory=Change)
    set_aside: Inputs | None = None
    """The user's files, while a sample is shown."""

    @property
    def baseline(self) -> Policy:
        return self.inputs.scenario.policy

    @cached_property
    def proposal(self) -> Policy:
        return self.history.policy_of(self.change.working_text)

    @cached_property
    def pinned(self) -> Policy | None:
        return None if self.change.pin is None else self.history.policy_of(self.change.pin)

    @property
    def study(self) -> Study:
        return self.history.study_of(self.proposal)

    def with_text(self, text: str) -> "State":
        """The config box was edited."""
        try:
            return self._changed(text=text, error="", working_text=text, mistakes={})._tried(typed_since=self)
        except InputError as error:
            return self._changed(text=text, error=str(error))

    def with_knob(self, knob: str, value: str, is_typed: bool) -> "State":
        """Today's own text takes the knob's line away."""
        try:
            rest = self.history.policy_of(with_lines(self.change.working_text, knob, []))
            lines = {} if value.strip() == _raw(rest, knob) else {knob: value}
            return self._with_lines(knob, lines, is_typed)
        except InputError as error:
            return self.with_mistake(knob, Mistake(_for_a_control(error), value))

    def with_choice(self, knobs: str, lines: Mapping[str, str]) -> "State":
        """The lines take the place of all those whose knob matches the pattern."""
        try:
            return self._with_lines(knobs, lines, is_typed=False)
        except InputError as error:
            return self.with_mistake(knobs, Mistake(_for_a_control(error)))

    def with_mistake(self, knobs: str, mistake: Mistake) -> "State":
        return self._changed(mistakes={**self.change.mistakes, knobs: mistake})

    def with_proposal(self, policy: Policy) -> "State":
        return self.with_working_text(text_of(self.baseline, policy))

    def with_working_text(self, text: str) -> "State":
        """For a text that nobody has just typed. It is taken as HTCondor would take it, or raises InputError."""
        return replace(self, change=Change(text, "", text, pin=self.change.pin))._tried()

    def with_pin(self) -> "State":
        self.require_no_error("pinned")
        if self.proposal == self.baseline:
            raise InputError("Nothing was pinned, since there is no change yet", "Today's policy is always shown")
        return self._changed(pin=self.change.working_text)

    def back_at_pin(self) -> "State":
        return self if self.change.pin is None else self.with_working_text(self.change.pin)

    def without_pin(self) -> "State":
        return self._changed(pin=None)

    def with_change(self, change: Change) -> "State":
        if not change.is_untried:
            return replace(self, change=change)
        try:
            state = self.with_working_text(change.working_text)
        except InputError:
            return self.with_text(change.text)
        return state.with_text(change.text) if change.error else state

    def with_start(self, choice: str, given: Mapping[str, Any]) -> "State":
        """Another sample or case, what `explore` was given, or the user's files again."""
        own = self.inputs if self.inputs.choice == LOADED else self.set_aside
        if own and choice == LOADED:
            return replace(self._on(own), set_aside=None)
        release = "" if RELEASE in self.inputs.refusals else self.inputs.release
        return replace(self._on(Inputs.of(choice, given, release)), set_aside=own)

    def with_file(self, part: str, file: File) -> "State":
        try:
            return self._on(self.inputs.with_file(part, file))
        except InputError as error:
            return replace(self, inputs=self.inputs.refused(part, file, error))

    def without_refusal(self, part: str) -> "State":
        return replace(self, inputs=self.inputs.forgiven(part))

    def with_release(self, text: str) -> "State":
        """A config file is read by the new release, whether it was in use or waited for one."""
        try:
            state = self._on(self.inputs.with_release(text))
        except InputError as error:
            return replace(self, inputs=self.inputs.with_refused_release(text, error))
        file = self.inputs.files.get(POLICY)
        return state.with_file(POLICY, file) if file and text.strip() else state

    def require_no_error(self, what: str) -> None:
        if self.change.error:
            raise InputError(f"Nothing was {what}, since the config box has an error", "Mend it, or press Undo")

    def _changed(self, **fields: Any) -> "State":
        return replace(self, change=replace(self.change, **fields))

    def _on(self, inputs: Inputs) -> "State":
        """Other inputs start with no change. The same ones, read again, keep it."""
        if inputs.scenario is self.inputs.scenario:
            return replace(self, inputs=inputs)
        change = self.change if are_same(inputs.scenario, self.inputs.scenario) else Change()
        return replace(self, inputs=inputs, history=self.history.of(inputs.scenario), change=change)

    def _with_lines(self, knobs: str, lines: Mapping[str, str], is_typed: bool) -> "State":
        change = self.change
        rest = self.history.policy_of(with_lines(change.working_text, knobs, []))
        new_lines = list(config_lines(rest.overridden(lines).statements[len(rest.statements) :]))
        text, working_text = (with_lines(each, knobs, new_lines) for each in (change.text, change.working_text))
        mistakes = {name: each for name, each in change.mistakes.items() if name != knobs}
        state = self._changed(text=text, working_text=working_text, mistakes=mistakes)
        state = state._tried(typed_since=self if is_typed else None)
        # The line that was replaced may be the one with the error.
        return state.with_text(text)._changed(mistakes=mistakes) if change.error else state

    def _tried(self, typed_since: "State | None" = None) -> "State":
        """Raises InputError unless the proposal can be replayed, and has no new slip of the keyboard."""
        if typed_since:
            # HTCondor passes over these in silence, and the charts would show a policy that nobody meant.
            before, after = (self.history.findings(each.proposal) for each in (typed_since, self))
            known = {(each.code, each.knob, each.message) for each in before}
            for each in after.of(ERROR):
                if each.code in TYPOS and (each.code, each.knob, each.message) not in known:
                    raise InputError(f"{each.message} {each.example}".rstrip(". "), each.fix.rstrip("."))
        self.history.preview.picture(self.proposal)
        return self


def are_same(first: Scenario, second: Scenario) -> bool:
    return first.policy == second.policy and first.machines.equals(second.machines) and first.jobs.equals(second.jobs)


def _for_a_control(error: InputError) -> str:
    """Without the number of a line that never got into the config box."""
    return str(error if error.file else InputError(error.cause, error.next_step))


def _raw(policy: Policy, knob: str) -> str | None:
    """A knob's text as its control shows it; None if it differs between machines."""
    try:
        return (policy.config.raw(knob) or "").replace("\n", " ")
    except InputError:
        return None
