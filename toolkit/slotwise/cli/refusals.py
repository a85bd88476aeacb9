"""Options that would have no effect are refused, before anything is read."""

import difflib
import itertools
import shlex
from collections import Counter
from collections.abc import Iterable
from typing import Any

import typer
from typer.core import TyperCommand

from slotwise.errors import HIDDEN, InputError, excerpt

UsageError: Any = typer.BadParameter.__base__
"""Typer does not export it, and takes it from Click or from its own copy of that."""

ONLY_WITH = {
    "--keep-names": "--report",
    "--machine-column": "--machines",
    "--job-column": "--jobs",
    "--new-machine-column": "--new-machines",
    "--new-job-column": "--new-jobs",
    "--job": "submit_file",
}
"""In each subcommand that has both."""

NOT_WITH = {"--workers": "--scheduler", "--site": "saved"}


class Subcommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = {flag: each for each in self.get_params(ctx) for flag in (*each.opts, *each.secondary_opts)}
        try:
            values, extra, order = self.make_parser(ctx).parse_args(list(args))
        except UsageError as error:
            if (flag := getattr(error, "option_name", None)) and flag not in options:
                raise self._unknown(flag, options) from None
            raise
        if not values.get("help"):
            given = [each for each in order if isinstance(values.get(str(each.name)), str | bool | list | tuple)]
            _refuse_unquoted(args, extra, options)
            for option, times in Counter(given).items():
                _refuse_repeats(option, times, values[str(option.name)])
            _refuse_combinations({each.opts[0] for each in given}, options)
        return super().parse_args(ctx, args)

    def _unknown(self, flag: str, options: Iterable[str]) -> InputError:
        alike = difflib.get_close_matches(flag, list(options), 1, cutoff=0.8)
        advice = f"You may have meant {alike[0]}" if alike else f"Leave it out, or see `slotwise {self.name} --help`"
        return InputError(f"{self.name} has no option {excerpt(flag)}", advice)


def _takes_pairs(option: Any) -> bool:
    """As --set does. In --config, the part before the `=` is optional."""
    return option is not None and "=" in (option.metavar or "").replace("=]", "")


def _refuse_unquoted(args: list[str], extra: list[str], options: dict[str, Any]) -> None:
    """The shell splits `--set KNOB = 2048` into three words."""
    words = [part for word in args for part in (word.split("=", 1) if word.startswith("--") else [word])]
    for position, (flag, value) in enumerate(itertools.pairwise(words)):
        if not _takes_pairs(options.get(flag)):
            continue
        rest = list(itertools.takewhile(lambda word: not word.startswith("--"), words[position + 2 :]))
        is_cut = bool(extra) or "=" not in value
        if rest and is_cut and "=" in (whole := " ".join([value, *rest])):
            cause = f"{flag} takes one word, and the shell split {excerpt(whole)} at its spaces"
            raise InputError(cause, f"Put it in quotes: {flag} {shlex.quote(whole)}")
        if "=" not in value and value != HIDDEN:
            raise InputError(f"{flag} {excerpt(value)} has no `=`", f"Write {flag} '{options[flag].metavar}'")


def _refuse_repeats(option: Any, times: int, given: Any) -> None:
    name = " or ".join([*option.opts, *option.secondary_opts])
    values = given if option.multiple else [given]
    if times > 1 and not option.multiple:
        raise InputError(f"{name} is given {times} times, and only one could count", "Give it once")
    for value in (value for value in values if isinstance(value, str)):
        if not value.strip():
            raise InputError(f"{name} is empty", "Give it a value, or leave it out")
        if HIDDEN in value:
            raise InputError(f"{name} is one that the report hid", f"Put your own text in the place of {HIDDEN}")
    if _takes_pairs(option):
        values = [value.partition("=")[0].strip().upper() for value in values]
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise InputError(f"{name} is given twice for {excerpt(repeated[0])}", "Keep the one that you mean")


def _refuse_combinations(given: set[str], options: Iterable[str]) -> None:
    for flag, needed in ONLY_WITH.items():
        if flag in given and needed in options and needed not in given:
            shown = needed if needed.startswith("-") else f"a {needed.replace('_', ' ')}"
            raise InputError(f"{flag} has no effect without {shown}", f"Add {shown}, or leave it out")
    for flag, other in NOT_WITH.items():
        if {flag, other} <= given:
            shown = other if other.startswith("-") else f"a {other} study"
            raise InputError(f"{flag} has no effect beside {shown}", "Leave one of them out")
