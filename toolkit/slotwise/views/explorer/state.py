"""The explorer's one state, and the moves that each give a new one. No widget is known here."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from slotwise.errors import InputError, excerpt
from slotwise.figures import listed
from slotwise.policy.config import Config
from slotwise.policy.knobs import canonical, spelling_in, unprefixed
from slotwise.policy.policy import Policy
from slotwise.policy.statements import Assignment, config_lines, flattened
from slotwise.results import Scenario
from slotwise.studies.check.finding import ERROR, TYPOS
from slotwise.studies.saved import Study
from slotwise.studies.site.read import NO_RELEASE
from slotwise.views.explorer.change import Change, Mistake, Option
from slotwise.views.explorer.config_text import ALL_MACHINES, Scopes, text_of, with_lines
from slotwise.views.explorer.hardware import Edits, MachineClass, gib_text
from slotwise.views.explorer.history import Candidate, History
from slotwise.views.explorer.inputs import GIVEN, LOADED, POLICY, SITE, WHOLES, File, Inputs

HARDWARE = "the hardware"
"""Among the mistakes."""
MOST_OPTIONS = 3
_KEPT = "Your change is kept, and now stands on the new inputs."


class Where(NamedTuple):
    """The machines for which a control writes its line."""

    shown_class: str
    is_alone: bool = False
    """Otherwise it is for all machines, but for other classes that have a line of their own."""


@dataclass(frozen=True, eq=False)
class State:
    """A move never raises InputError for what the user typed: the new state holds the text and its error."""

    inputs: Inputs
    history: History
    """What has been worked out from the inputs."""
    change: Change = field(default_factory=Change)
    set_aside: Inputs | None = None
    """The user's files, while a sample is shown."""
    first_study: Study | None = None
    """It has the seeds and assumptions for inputs that bring none. None while those are the history's."""

    @property
    def baseline(self) -> Policy:
        return self.inputs.scenario.policy

    @cached_property
    def proposal(self) -> Policy:
        return self.history.policy_of(self.change.working_text)

    @property
    def candidate(self) -> Candidate:
        return Candidate(self.proposal, self.change.hardware)

    @property
    def is_today(self) -> bool:
        return self.candidate == self.history.today

    @cached_property
    def options(self) -> list[Candidate]:
        return [Candidate(self.history.policy_of(each.text), each.hardware) for each in self.change.options]

    @property
    def compared(self) -> list[Candidate]:
        """The pinned options, and then the proposal if it is another."""
        return [each for each in dict.fromkeys([*self.options, self.candidate]) if each != self.history.today]

    @property
    def study(self) -> Study:
        return self.history.study_of(self.candidate)

    @classmethod
    def of_study(cls, study: Study, inputs: Inputs | None = None) -> "State":
        today, proposal = study.baseline, study.proposal
        if not today.jobs.equals(proposal.jobs) or today.policy.release != proposal.policy.release:
            cause = "the explorer changes the config and the hardware, and this study changes more"
            raise InputError(cause, "Use its .compare(), or `slotwise compare --study`")
        inputs = inputs or Inputs.of(GIVEN, {"policy": today.policy, "machines": today.machines, "jobs": today.jobs})
        history = History(study)
        option = Option(text_of(today.policy, proposal.policy), history.opened.hardware)
        return cls(inputs, history).with_option(option)

    def scopes(self, where: Where) -> Scopes:
        return self.history.inventory.scopes(where.shown_class) if where.is_alone else ALL_MACHINES

    def copies_of(self, class_name: str) -> list[str]:
        """The new classes that have its config, and so its lines too, but where they have their own."""
        return [each.name for each in self.change.hardware if each.like == class_name]

    def config_without(self, knob: str, where: Where) -> Config:
        """On the class that is shown, if the control had written no line."""
        policy = self.history.policy_of(self._rewritten(self.change.working_text, re.escape(knob), [], where))
        return self.history.config_on(Candidate(policy, self.change.hardware), where.shown_class)

    def with_text(self, text: str) -> "State":
        """The config box was edited."""
        try:
            return self._changed(text=text, error="", working_text=text, mistakes={})._tried(typed_since=self)
        except InputError as error:
            return self._changed(text=text, error=str(error))

    def with_knob(self, knob: str, value: str | None, where: Where, is_typed: bool = False) -> "State":
        """None takes the knob's line away, and so does the text that the knob has without it."""
        pattern = re.escape(knob)
        try:
            rest = self.history.policy_of(self._rewritten(self.change.working_text, pattern, [], where))
            config = self.config_without(knob, where) if where.is_alone else rest.config
            lines = {} if value is None or value.strip() == _raw(config, knob) else {knob: value}
            return self._with_lines(pattern, lines, where, is_typed)
        except InputError as error:
            return self.with_mistake(pattern, Mistake(_for_a_control(error), value))

    def with_choice(self, knobs: str, lines: Mapping[str, str], where: Where) -> "State":
        """The lines take the place of all those whose knob matches the pattern."""
        try:
            return self._with_lines(knobs, lines, where, is_typed=False)
        except InputError as error:
            return self.with_mistake(knobs, Mistake(_for_a_control(error)))

    def with_mistake(self, knobs: str, mistake: Mistake) -> "State":
        return self._changed(mistakes={**self.change.mistakes, knobs: mistake})

    def with_hardware(self, class_name: str, field: str, text: str) -> "State":
        """A cell of the table was typed over. An empty one gets today's figure back, and so does today's as shown."""
        inventory = self.history.inventory
        now = inventory.classes_with(self.change.hardware)[class_name]
        today = inventory.classes[now.like or class_name]
        try:
            new = now.with_typed(field, text) if text.strip() else replace(now, **{field: getattr(today, field)})
            if gib_text(new.ram_mib) == gib_text(today.ram_mib):
                new = replace(new, ram_mib=today.ram_mib)
            return self._with_class(new)
        except InputError as error:
            return self.with_mistake(HARDWARE, Mistake(f"{class_name} stays as it was: {error}"))

    def with_new_class(self, name: str, like: str) -> "State":
        try:
            return self._with_class(self.history.inventory.new_class(self.change.hardware, name, like, self.proposal))
        except InputError as error:
            return self.with_mistake(HARDWARE, Mistake(f"No class was added: {error}"))

    def with_proposal(self, policy: Policy) -> "State":
        return self.with_option(Option(text_of(self.baseline, policy), ()))

    def with_option(self, option: Option) -> "State":
        """In place of the proposal. Nobody has just typed it: it is taken as HTCondor would, or raises InputError."""
        change = Change(option.text, "", option.text, {}, option.hardware, self.change.options)
        return replace(self, change=change)._tried()

    def with_pin(self) -> "State":
        self.require_no_error("pinned")
        if self.is_today:
            raise InputError("Nothing was pinned, since there is no change yet", "Today's policy is always shown")
        if self.candidate in self.options:
            return self
        if len(self.options) == MOST_OPTIONS:
            raise InputError(f"Nothing was pinned, since there are {MOST_OPTIONS} options already", "Unpin one first")
        return self._changed(options=(*self.change.options, Option(self.change.working_text, self.change.hardware)))

    def without_pin(self, number: int) -> "State":
        options = self.change.options
        return self._changed(options=options[:number] + options[number + 1 :])

    def with_change(self, change: Change) -> "State":
        """Of one that was made on other inputs, all that works on these is taken. Its text stays in any case."""
        if not change.is_untried:
            return replace(self, change=change)
        state, that_apply = replace(self, change=Change()), self.history.inventory.that_apply
        for each in change.options:
            with suppress(InputError):
                state = state.with_option(Option(each.text, that_apply(each.hardware))).with_pin()
        try:
            state = state.with_option(Option(change.working_text, that_apply(change.hardware)))
        except InputError:
            return state.with_option(Option("", ())).with_text(change.text)
        return state.with_text(change.text) if change.error else state

    def with_carried(self, change: Change, if_whole: str, were: Mapping[str, MachineClass] | None = None) -> "State":
        """A change that was made on other inputs, whose classes `were` these. Its notice names what does not work."""
        classes = self.history.inventory.classes

        def that_hold(edits: Edits) -> Edits:
            # An edit has all of a class's sizes, and would put the old ones back.
            before = were or classes
            return tuple(each for each in edits if classes.get(name := each.like or each.name) == before.get(name))

        options = tuple(replace(each, hardware=that_hold(each.hardware)) for each in change.options)
        state = self.with_change(replace(change, hardware=that_hold(change.hardware), options=options, is_untried=True))
        losses = list(state._losses_from(change))
        return state.with_notice(" ".join(losses) if losses else if_whole)

    def with_notice(self, notice: str) -> "State":
        return replace(self, change=replace(self.change, notice=notice))

    def with_start(self, choice: str, given: Mapping[str, Any]) -> "State":
        """Another sample or case, what `explore` was given, or the user's files again."""
        own = self.inputs if self.inputs.choice == LOADED else self.set_aside
        if own and choice == LOADED:
            return replace(self._on(own), set_aside=None)
        return replace(self._on(Inputs.of(choice, given, self.inputs.usable_release)), set_aside=own)

    def with_file(self, part: str, file: File) -> "State":
        """A study brings its own change, and another site starts with none. One other file keeps it."""
        last = self.inputs.files.get(part, file)
        try:
            inputs = self.inputs.with_file(part, replace(file, waiting_change=""))
            if part in WHOLES and inputs.study:
                opened = State.of_study(inputs.study, inputs)
                state = replace(opened, first_study=self.first_study or self.history.study)
            else:
                is_read_again = part in self.inputs.in_use and self.inputs.in_use[part].path == file.path
                state = self._on(inputs, keeps_change=part not in WHOLES or is_read_again)
        except InputError as error:
            return replace(self, inputs=self.inputs.refused(part, file, error))
        if last.waiting_change and last.name == file.name:
            waiting = Change.of_json(last.waiting_change)
            if part in WHOLES or self.change.text == waiting.text:
                return state.with_carried(waiting, "" if waiting.is_empty else "Your change is back, as you left it.")
        return state

    def without_refusal(self, part: str) -> "State":
        return replace(self, inputs=self.inputs.forgiven(part))

    def with_release(self, text: str) -> "State":
        """A config file is read by the new release, whether it was in use or waited for one. So is a refused site."""
        try:
            state = self._on(self.inputs.with_release(text))
        except InputError as error:
            return replace(self, inputs=self.inputs.with_refused_release(text, error))
        inputs = self.inputs
        configs = [files[POLICY] for files in (inputs.in_use, inputs.not_in_use) if POLICY in files]
        for file in configs if text.strip() else []:
            if file.path or file.content is not None:
                state = state.with_file(POLICY, file)
        if not self.change.is_empty and state.history is not self.history:
            state = state.with_carried(self.change, _KEPT, self.history.inventory.classes)
        site = inputs.not_in_use.get(SITE)
        is_awaited = site and site.typed_path and NO_RELEASE in inputs.refusals[SITE]
        return state.with_file(SITE, site) if site and is_awaited else state

    def require_no_error(self, what: str) -> None:
        if self.change.error:
            raise InputError(f"Nothing was {what}, since the config box has an error", "Mend it, or press Undo")

    def _changed(self, **fields: Any) -> "State":
        return replace(self, change=replace(self.change, notice="", **fields))

    def _on(self, inputs: Inputs, keeps_change: bool = False) -> "State":
        """The same inputs, read again, always keep the change."""
        if inputs.scenario is self.inputs.scenario:
            return replace(self, inputs=inputs)
        first = self.first_study or self.history.study
        history = History(replace(inputs.study or first, baseline=inputs.scenario, proposal=inputs.scenario))
        state = replace(self, inputs=inputs, history=history, first_study=first if inputs.study else None)
        if are_same(inputs.scenario, self.inputs.scenario):
            return state
        if keeps_change and not self.change.is_empty:
            return state.with_carried(self.change, _KEPT, self.history.inventory.classes)
        return replace(state, change=Change())

    def _losses_from(self, before: Change) -> Iterator[str]:
        now, release = self.change, self.baseline.config.release
        if before.working_text and not now.working_text:
            yield "Your lines do not work on these inputs, and are not applied. They are still in the config box."
        added = flattened(self.proposal.statements[len(self.baseline.statements) :])
        names = dict.fromkeys(canonical(unprefixed(each.name)) for each in added if isinstance(each, Assignment))
        if unknown := [f"`{name}`" for name in names if spelling_in(name, release) is None]:
            yield f"Your lines are kept, but HTCondor {self.baseline.release} does not read {listed(unknown)}."
        own_classes = set(self.proposal.machine_classes) - set(self.baseline.machine_classes)
        notes = self.history.pool_of(self.candidate).notes
        yield from (note for note in notes if any(f"of class {excerpt(name)}" in note for name in own_classes))
        if dropped := [str(each) for each in before.hardware if each not in now.hardware]:
            yield f"These inputs have other machines, so this hardware is dropped: {'; '.join(dropped)}."
        for option in before.options:
            if option not in now.options:
                words = "; ".join(option.lines)
                yield f"This pinned option is no longer whole on these inputs: `{words}`."

    def _with_class(self, new: MachineClass) -> "State":
        hardware = self.history.inventory.edited(self.change.hardware, new)
        return self._changed(hardware=hardware, mistakes=self._mistakes_but(HARDWARE))._tried()

    def _mistakes_but(self, knobs: str) -> dict[str, Mistake]:
        return {name: each for name, each in self.change.mistakes.items() if name != knobs}

    def _rewritten(self, text: str, knobs: str, new_lines: list[str], where: Where) -> str:
        """The class that is shown always follows the control."""
        scopes_of = self.history.inventory.scopes
        if not where.is_alone and "#@" in text:
            text = with_lines(text, knobs, [], scopes_of(where.shown_class))
        copies = list(map(scopes_of, self.copies_of(where.shown_class)))
        return with_lines(text, knobs, new_lines, self.scopes(where), copies)

    def _with_lines(self, knobs: str, lines: Mapping[str, str], where: Where, is_typed: bool) -> "State":
        change, mistakes = self.change, self._mistakes_but(knobs)
        if lines and where.is_alone and (rows := self.history.inventory.misreached(where.shown_class, change.hardware)):
            cause = f"no line can be for this class alone, because of the name {excerpt(rows[0])}"
            raise InputError(cause, "Give the classes plain names, of which none starts with another")
        rest = self.history.policy_of(self._rewritten(change.working_text, knobs, [], where))
        new_lines = list(config_lines(rest.overridden(lines).statements[len(rest.statements) :]))
        text, working = (self._rewritten(each, knobs, new_lines, where) for each in (change.text, change.working_text))
        state = self._changed(text=text, working_text=working, mistakes=mistakes)
        state = state._tried(typed_since=self if is_typed else None)
        # The line that was replaced may be the one with the error.
        return state.with_text(text)._changed(mistakes=mistakes) if change.error else state

    def _tried(self, typed_since: "State | None" = None) -> "State":
        """Raises InputError unless the proposal can be replayed, and has no new slip of the keyboard."""
        if typed_since:
            # HTCondor passes over these in silence, and the charts would show a policy that nobody meant.
            before, after = (self.history.findings(each.candidate) for each in (typed_since, self))
            known = {(each.code, each.knob, each.message) for each in before}
            for each in after.of(ERROR):
                if each.code in TYPOS and (each.code, each.knob, each.message) not in known:
                    raise InputError(f"{each.message} {each.example}".rstrip(". "), each.fix.rstrip("."))
        self.history.pool_of(self.candidate)
        return self


def are_same(first: Scenario, second: Scenario) -> bool:
    return first.policy == second.policy and first.machines.equals(second.machines) and first.jobs.equals(second.jobs)


def _for_a_control(error: InputError) -> str:
    """Without the number of a line that never got into the config box."""
    return str(error if error.file else InputError(error.cause, error.next_step))


def _raw(config: Config, knob: str) -> str | None:
    """A knob's text as its control shows it; None if it differs between machines."""
    try:
        return (config.raw(knob) or "").replace("\n", " ")
    except InputError:
        return None
