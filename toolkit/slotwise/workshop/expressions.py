"""Exercises whose answer is an expression. Each evaluates it, and gives a hint that names the mistake, or None."""

import math
import re

import pandas as pd

from slotwise.classad.evaluator import evaluate
from slotwise.classad.values import ERROR, UNDEFINED
from slotwise.studies.formula import formula
from slotwise.workshop import practice
from slotwise.workshop.pools import NODE, STOCK

_COMMON_REQUESTS_MIB = (1000, 2100, 5200)
_MIB_A_CORE = 2000


def _has(pattern: str, answer: str) -> bool:
    return bool(re.search(pattern, answer, re.IGNORECASE))


def half_again(answer: str) -> str | None:
    for request_mib in (1000, 333, 2047, *range(1, 30), 100_001):
        value, wanted = evaluate(answer, {"RequestMemory": request_mib}), math.ceil(1.5 * request_mib)
        if value == wanted:
            continue
        if not _has("RequestMemory", answer):
            cure = "The expression must read RequestMemory"
        elif value == request_mib and "/" in answer:
            cure = "In ClassAds 3 / 2 is 1: multiply first, or write 1.5"
        elif not isinstance(value, int | float) or abs(value - wanted) > 1:
            cure = "Multiply RequestMemory by 1.5, and round that up"
        elif value > wanted:
            cure = "That adds 1 to a number that is whole already. ceiling() leaves such a number alone"
        elif _has("ceil", answer):
            is_late = isinstance(value, float)
            cure = (
                "Put the whole product inside ceiling()" if is_late else "Integers divide with no fraction: write 1.5"
            )
        elif rounding := re.search(r"\b(floor|int|round)\b", answer, re.IGNORECASE):
            cure = f"{rounding[0]}() can round down. Use ceiling()"
        else:
            cure = "Nothing rounds it up. Use ceiling()" + (", and 1.5 in place of a division" if "/" in answer else "")
        return f"A request of {request_mib} gives {value}, not {wanted}. {cure}."
    return None


def follow_usage(answer: str) -> str | None:
    fresh = evaluate(answer, {})
    after = {mib: evaluate(answer, {"MemoryUsage": mib}) for mib in (500, 3000, 1, 1025, 100_000)}
    wrong = [mib for mib, value in after.items() if value != mib]
    if fresh == 1024 and not wrong:
        return None
    if _has('"undefined"', answer):
        return 'In quotes, "UNDEFINED" is a string. Take the quotes away.'
    if "||" in answer and not _has(r"\?|ifThenElse", answer):
        return "`||` gives only true or false. `a ?: b` gives b when a is missing."
    loose_test = re.search(r"(?<![=?!])(!=|==|[<>]=?)(?![=?!])", answer)
    if fresh is UNDEFINED and not loose_test and all(value == 1024 for value in after.values()):
        return "The two branches are swapped: a job that has run gets 1024, and a new job gets UNDEFINED."
    if fresh is UNDEFINED or fresh is ERROR:
        cure = "Give 1024 for that case, with `?:`"
        if loose_test:
            cure = f"`{loose_test[0]}` with a missing value is itself UNDEFINED. Test with `=!=`, or use `?:`"
        return f"A job that has not run gets {fresh}. {cure}."
    if fresh != 1024:
        return f"A job that has not run gets {fresh}, not 1024."
    cure = ""
    if _has(r"\b(max|min)\b", answer):
        cure = " 1024 is no bound: it is only for a job with no MemoryUsage."
    elif after[3000] == 1024:
        cure = " 1024 is never UNDEFINED, so it always wins. Put MemoryUsage first."
    return f"A job that used {wrong[0]} gets {after[wrong[0]]}, not {wrong[0]}.{cure}"


def _slot_sizes(answer: str, up_to_mib: int, machine: pd.DataFrame) -> pd.Series:
    return formula(STOCK.updated(MODIFY_REQUEST_EXPR_REQUESTMEMORY=answer), "slot").on(machine).sizes_mib(up_to_mib)


def _lacks_quantize(answer: str) -> str | None:
    if _has("RequestMemory", answer):
        return None
    return "Give the whole expression. It must read the request, as in quantize(RequestMemory, {512})."


def ladder(answer: str) -> str | None:
    if hint := _lacks_quantize(answer):
        return hint
    sizes = _slot_sizes(answer, max(_COMMON_REQUESTS_MIB), NODE)
    if len(small := sizes[~(sizes >= sizes.index)]):
        return f"A request of {small.index[0]} gets no slot that holds it."
    listed = re.search(r"\{([\d\s,]+)\}", answer)
    rungs = [int(rung) for rung in re.findall(r"\d+", listed[1])] if listed else []
    wasteful = [mib for mib in _COMMON_REQUESTS_MIB if sizes[mib] > mib + 100]
    if not wasteful and sizes.nunique() <= 3:
        return None
    if rungs != sorted(rungs):
        return "quantize takes the first rung that holds the request. Put the rungs in rising order."
    if len(rungs) == 1 or not wasteful:
        cause = (
            "A list of one number is a step, with a size at each multiple" if len(rungs) == 1 else "The limit is three"
        )
        return f"That makes {sizes.nunique():,} sizes. {cause}. Give one rung for each of the three requests."
    request_mib, slot_mib = wasteful[0], int(sizes[wasteful[0]])
    below = [rung for rung in rungs if 0.75 * request_mib <= rung < request_mib]
    cause = f" The rung {below[-1]} is too small for it." if below else ""
    return (
        f"A request of {request_mib} gets {slot_mib}, which wastes {slot_mib - request_mib} MiB.{cause}"
        f" Put a rung between {request_mib} and {request_mib + 100}."
    )


def last_years_rounding(answer: str) -> str | None:
    if hint := _lacks_quantize(answer):
        return hint
    requests_mib, step_mib = (2100, 4096, 16384), practice.OLD_STEP_MIB
    sizes = _slot_sizes(answer, max(requests_mib), practice.MACHINES.tail(1))
    for request_mib in requests_mib:
        if sizes[request_mib] != (recorded_mib := math.ceil(request_mib / step_mib) * step_mib):
            cause = "That is today's line, which the history contradicts. " if _has(r"\{\s*1024\s*\}", answer) else ""
            gets = f"{sizes[request_mib]:.0f}" if sizes[request_mib] > 0 else "no slot"
            return (
                f"{cause}With it a request of {request_mib} gets {gets}, but in the history it got {recorded_mib}."
                " Find the step that gives all three recorded slots."
            )
    return None


def slot_weight(answer: str) -> str | None:
    for cpus, memory_mib in ((2, 18000), (4, 6000), (1, 3000), (1, 1500), (8, 16001), (3, 63_000)):
        value, by_memory = evaluate(answer, {"Cpus": cpus, "Memory": memory_mib}), memory_mib / _MIB_A_CORE
        wanted = max(cpus, by_memory)
        if not isinstance(value, int | float):
            return f"That gives {value}, and a weight must be a number."
        if math.isclose(value, wanted):
            continue
        hints = {
            min(cpus, by_memory): "That is the smaller of the two parts. Take the larger, with max({a, b})",
            cpus + by_memory: "That adds the two parts. Take the larger, with max({a, b})",
            max(cpus, memory_mib / 2048): f"These machines have {_MIB_A_CORE} MiB for each core, not 2048",
            max(cpus, memory_mib): f"Memory is in MiB, so divide it by {_MIB_A_CORE}",
        }
        cure = hints.get(value, f"Take the larger of Cpus and Memory / {_MIB_A_CORE}, with its fraction")
        if left_out := [name for name in ("Cpus", "Memory") if not _has(name, answer)]:
            cure = f"The weight must read {left_out[0]} too"
        elif rounding := re.search(r"\b(ceil\w*|floor|int|round|quantize)\b", answer, re.IGNORECASE):
            cure = f"A weight may have a fraction, so leave out {rounding[0]}()"
        elif wanted % 1 and value == math.floor(wanted):
            cure = f"Integers divide with no fraction: write {_MIB_A_CORE}.0"
        return f"A slot with Cpus = {cpus} and Memory = {memory_mib} weighs {value:g}, not {wanted:g}. {cure}."
    return None
