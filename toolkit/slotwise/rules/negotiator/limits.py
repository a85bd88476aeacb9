"""Concurrency limits, and the schedd's limit on running jobs."""

import math
import re

from slotwise.policy.config import Config

MAX_RUNNING = "MAX_JOBS_RUNNING"
_UNDECLARED = 2308032
_NAME = re.compile(r"[a-z_]\w*(\.[a-z_]\w*)?", re.ASCII)
_LEADING_NUMBER = re.compile(r"\+?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.ASCII)


def normal_form(text: str) -> str:
    """A job's concurrency_limits as condor_submit writes them. A claim takes only jobs with the same text."""
    return ",".join(sorted(re.findall(r"[^,\s]+", text.lower())))


def amounts(text: str) -> dict[str, float]:
    """What a job takes of each limit, by lower-case name. The negotiator passes over a name that is not valid."""
    taken: dict[str, float] = {}
    for item in normal_form(text).split(","):
        name, _, count = item.partition(":")
        if _NAME.fullmatch(name):
            number = _LEADING_NUMBER.match(count)
            taken[name] = taken.get(name, 0.0) + ((float(number[0]) if number else 0.0) or 1.0)
    return taken


def limit_knob(config: Config, name: str) -> str:
    """The knob that gives a limit its size: its own, that of its set, or the default."""
    knobs = [f"{name}_LIMIT".upper()]
    if "." in name:
        knobs.append(f"CONCURRENCY_LIMIT_DEFAULT_{name.rpartition('.')[0]}".upper())
    return next((knob for knob in knobs if config.text(knob, "NEGOTIATOR")), "CONCURRENCY_LIMIT_DEFAULT")


def limit_of(config: Config, name: str) -> float:
    return float(config.number(limit_knob(config, name), _UNDECLARED))


def max_jobs_running(config: Config) -> float:
    """For each schedd. The inputs do not describe access points, so a value that reads their hardware is no limit."""
    text = config.text(MAX_RUNNING) or ""
    if config.is_stock_text(MAX_RUNNING) or "$(" in text or not text:
        return math.inf
    return max(config.integer(MAX_RUNNING), 0)
