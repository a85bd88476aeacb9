"""Several comparisons with the same today, side by side, and which of them the evidence favours."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase
from typing import Any, NamedTuple

import pandas as pd

from slotwise.errors import InputError, excerpt
from slotwise.figures import counted, listed
from slotwise.metrics.measures import ABANDONED, FIGURES, KILLS, WAIT, WORK
from slotwise.metrics.noise import LESS, MORE, differences
from slotwise.metrics.standing import CONTRADICTED, UNCHECKED
from slotwise.metrics.verdict import BETTER, MIXED, UNTOLD, risk_sign
from slotwise.results import Inputs, Result
from slotwise.studies.compare import Comparison
from slotwise.views.change_words import change_name
from slotwise.views.pages.decision import losing

MOST_OPTIONS = 6
"""Their columns fill a page."""
_LEADS = {WORK: "more finished work", WAIT: "shorter waits", KILLS: "fewer kills", ABANDONED: "less abandoned work"}


class Option(NamedTuple):
    letter: str
    name: str
    result: Comparison

    @property
    def to_buy(self) -> str:
        return self.result.hardware.to_buy if self.result.hardware else ""

    @property
    def may_cost(self) -> bool:
        """Machines that only stay longer, or differ in some attribute, are not known to be free either."""
        hardware = self.result.hardware
        return hardware is not None and bool(hardware.to_buy or not hardware)


class Choice(NamedTuple):
    option: Option | None
    decision: str
    reasons: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class Options(Result):
    study = "compare"
    parts = ("verdict", "choice", "standing", "cautions", "options")

    each: Sequence[Option]

    @classmethod
    def of(cls, given: Mapping[str, Comparison] | Sequence[Comparison]) -> "Options":
        """Those of a list are named from what they change."""
        results = list(given.values() if isinstance(given, Mapping) else given)
        require_few(len(results))
        if others := [type(each).__name__ for each in results if not isinstance(each, Comparison)]:
            raise InputError(f"a {others[0]} is no option", "Give what compare gave for each")
        typed = [" ".join(str(name).split()) for name in given] if isinstance(given, Mapping) else [""] * len(results)
        names = [name or change_name(each) for name, each in zip(typed, results, strict=True)]
        for name, each in zip(names[1:], results[1:], strict=True):
            if difference := next(_differences(results[0], each), None):
                raise InputError(
                    f"the options {excerpt(names[0])} and {excerpt(name)} differ in {difference}",
                    "Compare each with the same today, on the same jobs and seeds",
                )
        return cls(list(map(Option, ascii_uppercase, names, results)))

    @cached_property
    def inputs(self) -> Inputs:  # type: ignore[override]
        """Today's, and each proposal's under its letter."""
        first = self.each[0].result.inputs
        policies, tables = dict(first.policies), dict(first.tables)
        for letter, _, result in self.each[1:]:
            policies[f"config of {letter}"] = result.proposal.policy
            if "new-machines" in result.inputs.tables:
                tables[f"new-machines of {letter}"] = result.inputs.tables["new-machines"]
        return Inputs(policies, tables, first.options, first.arguments)

    @cached_property
    def chosen(self) -> Choice:
        return _chosen(self.each)

    @property
    def choice(self) -> str | None:
        return self.chosen.option.name if self.chosen.option else None

    @property
    def verdict(self) -> str:
        return self.each[0].result.footing.stated(" ".join([self.chosen.decision, *self.chosen.reasons]))

    @property
    def standing(self) -> str:
        return self.each[0].result.standing

    @property
    def cautions(self) -> list[str]:
        """One that does not hold for all says for which it does."""
        letters: dict[str, list[str]] = {}
        for letter, _, result in self.each:
            for caution in result.cautions:
                letters.setdefault(caution, []).append(letter)
        return [
            caution if len(own) == len(self.each) else f"{listed(own)}: {caution}" for caution, own in letters.items()
        ]

    @property
    def options(self) -> list[dict[str, Any]]:
        return [{**_described(option), **option.result.to_dict()} for option in self.each]

    def tables(self) -> dict[str, pd.DataFrame]:
        """A row for each option, and then a comparison's tables with the rows of all."""
        rows = [
            _described(option)
            | {"is_chosen": option is self.chosen.option, "judgement": option.result.judgement}
            | {
                f"{side}_{name}": option.result.figure(name)[side]
                for name in _LEADS
                for side in ("baseline", "proposal")
            }
            | {
                "risk_low": option.result.risk.low,
                "risk_high": option.result.risk.high,
                "verdict": option.result.verdict,
            }
            for option in self.each
        ]
        own = {(option.letter, option.name): option.result.tables() for option in self.each}
        stacked = {
            name: pd.concat({key: tables[name] for key, tables in own.items()}, names=["option", "option_name"])
            for name in next(iter(own.values()))
        }
        return {"options": pd.DataFrame(rows), **{name: each.reset_index([0, 1]) for name, each in stacked.items()}}


def require_few(count: int) -> None:
    if not 1 <= count <= MOST_OPTIONS:
        raise InputError(f"{counted(count, 'option')} cannot be set side by side", f"Give 1 to {MOST_OPTIONS}")


def _described(option: Option) -> dict[str, Any]:
    letter, name, result = option
    return {"option": letter, "option_name": name, "change": change_name(result), "to_buy": option.to_buy}


def _differences(first: Comparison, second: Comparison) -> Iterator[str]:
    ours, theirs = first.inputs, second.inputs
    today, other = first.baseline.policy, second.baseline.policy
    if today != other and (today.release != other.release or today.diff(other)):
        yield "today's policy"
    if not ours.tables["machines"].equals(theirs.tables["machines"]):
        yield "today's machines"
    for name in ("jobs", "new-jobs"):
        if not ours.tables.get(name, ours.tables["jobs"]).equals(theirs.tables.get(name, theirs.tables["jobs"])):
            yield "their jobs"
    if ours.options != theirs.options:
        yield "their seeds"
    if (first.presume_default, first.baseline.assumptions) != (second.presume_default, second.baseline.assumptions):
        yield "their assumptions"


def leads(option: Option, other: Option) -> list[str]:
    """In what it is clearly ahead. They are compared seed by seed, since their own bands hold today's noise too."""
    found, least_shares = [], pd.Series({name: figure.least_share for name, figure in FIGURES.items()})
    changes = differences(other.result.figures_by_seed, option.result.figures_by_seed, least_shares)["change"]
    for name, words in _LEADS.items():
        is_ahead = changes[name] == (MORE if FIGURES[name].good_sign > 0 else LESS)
        if is_ahead and option.result.figure(name)["counts"] and other.result.figure(name)["counts"]:
            found.append(words)
    if risk_sign(option.result.risk, other.result.risk) > 0:
        found.append("less risk of running out of RAM")
    return found


def _chosen(options: Sequence[Option]) -> Choice:
    """Only an option that is better than today can be chosen. Slotwise knows no prices, so it chooses no purchase."""
    standing = options[0].result.standing
    if standing == CONTRADICTED:
        return Choice(None, "Do not choose on these figures yet.", [])
    better, mixed, untold = (
        [each for each in options if each.result.judgement == judgement] for judgement in (BETTER, MIXED, UNTOLD)
    )
    free, bought = ([each for each in better if each.may_cost == may_cost] for may_cost in (False, True))
    front = [each for each in free if not any(leads(other, each) and not leads(each, other) for other in free)] or free
    others = [f"{_letters(mixed)} would be a trade-off, which is yours to weigh."] if mixed else []
    if untold:
        others.append(f"Slotwise cannot tell whether {listed([each.letter for each in untold], 'or')} is better.")
    if len(front) == 1:
        (best,) = front
        verb = "Try" if standing == UNCHECKED else "Choose"
        decision = f"{verb} {best.letter}, “{best.name}”: it is better than today, and nothing must be bought."
        if losing(best.result):
            decision += " Not everyone gains by it."
        return Choice(best, decision, [*_ahead([best], free), *_against(bought, best), *others])
    if front:
        decision = (
            f"The evidence does not separate {_letters(front)}: each is better than today, and needs no hardware."
        )
        return Choice(None, decision, [*_ahead(front, front), *_against(bought, front[0]), *others])
    if bought:
        decision = f"It comes down to price, which Slotwise does not know: only with hardware ({_letters(bought)}) is "
        return Choice(None, f"{decision}the pool clearly better than today.", [*_ahead(bought, bought), *others])
    if others:
        return Choice(None, "The evidence favours no option outright.", others)
    return Choice(None, "Keep today's setup: no option is clearly better.", [])


def _ahead(options: Sequence[Option], others: Sequence[Option]) -> list[str]:
    pairs = ((each, other) for each in options for other in others if leads(each, other))
    return [f"{each.letter} gives {listed(leads(each, other))} than {other.letter}." for each, other in pairs]


def _against(purchases: Sequence[Option], free: Option) -> Iterator[str]:
    alike: dict[str, list[Option]] = {}
    for each in purchases:
        ahead = leads(each, free)
        if losing(free.result) and not losing(each.result):
            ahead.append("fewer losers")
        alike.setdefault(listed(ahead), []).append(each)
    for gains, own in sorted(alike.items(), key=lambda each: bool(each[0])):
        outcome = f"give {gains} than" if gains else "gain nothing clear over"
        yield f"{_letters(own)} would need hardware, and {outcome} {free.letter}."
    if any(alike):
        yield "Slotwise knows no prices, so it cannot say whether that is worth the money."


def _letters(options: Sequence[Option]) -> str:
    return listed([each.letter for each in options])
