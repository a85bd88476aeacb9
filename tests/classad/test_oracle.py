"""Both evaluators against the official bindings. SLOTWISE_ORACLE_CASES sets the count; `-s` shows the tally."""

import contextlib
import os
import random
import time
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import slotwise as sw
from expressions import case
from registers import untagged
from slotwise.classad.ad import as_tree, make_ad
from slotwise.classad.binding import bind
from slotwise.classad.bytecode import NotCompilableError
from slotwise.classad.columns import Columns, tagged
from slotwise.classad.parser import parse
from slotwise.classad.times import AbsoluteTime, RelativeTime
from slotwise.classad.tree import Literal, Variable, all_of, apply, variables
from slotwise.classad.vectorised import evaluate_rows

pytest.importorskip("htcondor2", reason="the htcondor package exists only for Linux")
classad2 = pytest.importorskip("classad2")

COUNT = int(os.environ.get("SLOTWISE_ORACLE_CASES", 1000))


@pytest.fixture(autouse=True)
def in_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


def official(text, my, target):
    ads = classad2.ClassAd(my), classad2.ClassAd(target)

    def ask(question):
        return classad2.ExprTree(question).eval(*ads)

    # The bindings hand out lists unevaluated, times as other types, and nested ads that they have freed.
    if ask(f"isAbsTime({text})"):
        return AbsoluteTime(ask(f"int({text})"), ask(f"splitTime({text}).Offset"))
    if ask(f"isList({text})"):
        return [official(f"({text})[{index}]", my, target) for index in range(ask(f"size({text})"))]
    if ask(f"isClassAd({text})"):
        return {name: official(f'({text})["{name}"]', my, target) for name in classad2.ClassAd(ask(f"string({text})"))}
    value = ask(text)
    if isinstance(value, classad2.Value):
        return sw.UNDEFINED if value == classad2.Value.Undefined else sw.ERROR
    return RelativeTime(value) if ask(f"isRelTime({text})") else value


def spelled(value):
    if isinstance(value, dict):
        return repr(sorted((name, spelled(item)) for name, item in value.items()))
    return repr([spelled(item) for item in value] if isinstance(value, list) else value)


def compiled(tree, ads, form):
    """The VM's value, with the ads' plain numbers in registers or in columns, and their strings in columns."""
    changing, fixed, trees = {}, {}, [dict(ad) for ad in ads]
    for owner, ad in zip(("my", "target"), trees, strict=True):
        for name, value in ad.items():
            if form != "constants" and isinstance(value, Literal):
                ad[name] = variable = Variable(owner, name)
                if form == "registers" and tagged(value.value):
                    changing[variable] = np.array([tagged(value.value)])
                else:
                    fixed[variable] = pd.Series([value.value])
    bound = bind(tree, *trees)
    if {variable.name.lower() for variable in variables(bound)} & {"eval()", "parent"} and form != "constants":
        raise NotCompilableError("it may read any attribute", "")
    return untagged(*evaluate_rows([bound], Columns(1, fixed), changing)[0, 0])


def is_exactly(tree, value):
    """A test that the VM can answer, for a value that it cannot hold."""
    if isinstance(value, list | dict):
        parts = value.items() if isinstance(value, dict) else enumerate(value)
        return all_of(
            apply("islist" if isinstance(value, list) else "isclassad", tree),
            apply("==", apply("size", tree), Literal(len(value))),
            *(is_exactly(apply("[]", tree, Literal(key)), item) for key, item in parts),
        )
    if "nan" in repr(value) and not isinstance(value, str):
        return apply("!=", tree, tree)
    return apply("=?=", tree, as_tree(value))


GPUS = (
    "[AvailableGPUs = {GPU1, GPU2}; GPU1 = [Capability = 8.0; MemoryMb = 40000]; GPU2 = [Capability = 6.1]; Cpus = 8]"
)
GPU_JOB = '[RequireGPUs = Capability >= Least; Least = 7.5; Owner = "ann"; Sizes = {1, Least}]'


@pytest.mark.parametrize(
    "text",
    [
        "countMatches(MY.RequireGPUs, TARGET.AvailableGPUs)",
        "evalInEachContext(MemoryMb ?: 0, AvailableGPUs)",
        "TARGET.GPU1.Capability",
        "[a = Cpus; b = TARGET.Cpus; c = Least]",
        "[a = 1; b = self].b.b.a",
        "size(MY) + size(TARGET)",
        'TARGET[strcat("Cp", "us")]',
        ".Least",
        "CurrentTime > 1700000000 && time() - CurrentTime < 5",
        "random(1) + (random() < 1) + isAbsTime(currentTime()) + getDays(dayTime()) + int(timeZoneOffset())",
        "unparse(RequireGPUs)",
        'formatTime(splitTime(1700000000), "%F %T")',
        'userMap("groups", Owner)',
        'userMap("groups", Owner, "physics", "none")',
        'userMap("groups", error)',
        'userHome("no such user")',
        'userHome("no such user", "/scratch")',
        "userHome(0)",
        'size("é") + size(substr("é", 1)) + regexp("^..$", "é")',
        'string({"é", 1.5, [b = 1; A = 2]})',
        "pow(2; 3)",
        "[; a = 1;; 'b c' = 2].'B C'",
        '"a" /* note */ == "A" // more\n',
    ],
)
def test_what_the_random_expressions_leave_out(text):
    assert spelled(sw.evaluate(text, GPU_JOB, GPUS)) == spelled(official(text, GPU_JOB, GPUS))


def test_mangled_text_is_read_or_refused_as_by_the_official_parser():
    generator = random.Random(1)
    pieces = [*"()[]{},;.-+!=<>&|\"' 0e", "is", "?:", "1.", "2G", "true", "//", "/*"]
    for _ in range(1000):
        text = case(generator)[0]
        cut = generator.randrange(len(text))
        text = f"({text[:cut]}{generator.choice(pieces)}{text[cut + generator.randrange(3) :]}\n)"
        text = text.replace("..", ".")  # The official lexer takes two dots for one.
        try:
            classad2.ExprTree(text)
        except classad2.ClassAdException:
            with pytest.raises(sw.InputError):
                parse(text)
                pytest.fail(f"{text} was read")
        else:
            parse(text)


def test_both_evaluators_agree_with_the_official_bindings():
    tally, misses = Counter(), []
    for seed in range(COUNT):
        text, *fields = case(random.Random(seed))
        my, target = ("[" + "; ".join(f"{name} = {value}" for name, value in ad.items()) + "; Id = 1]" for ad in fields)
        try:
            expected = official(text, my, target)
        except classad2.ClassAdException:  # A time may be malformed, and a daemon takes a failure for ERROR.
            with contextlib.suppress(sw.InputError):
                if (value := sw.evaluate(text, my, target)) is not sw.ERROR:
                    misses.append(f"seed {seed}: {text} is refused, but {value!r}")
            tally["refused"] += 1
            continue
        tally[str(expected) if isinstance(expected, type(sw.ERROR)) else type(expected).__name__] += 1
        if spelled(walked := sw.evaluate(text, my, target)) != spelled(expected):
            misses.append(f"seed {seed}: {text} gives {expected!r}, but {walked!r} when walked")
            continue
        tree, wanted = (parse(text), expected) if tagged(expected) else (is_exactly(parse(text), expected), True)
        for form in ("registers", "columns", "constants"):
            try:
                value = compiled(tree, [make_ad(my), make_ad(target)], form)
            except NotCompilableError:
                continue
            tally[form] += 1
            if repr(value) != repr(wanted):
                misses.append(f"seed {seed}: {text} gives {expected!r}, but {value!r} on {form}")
            break
    print(f"\n{COUNT - len(misses):,} of {COUNT:,} agree", dict(tally.most_common()))
    assert not misses, "\n".join(sorted(misses, key=len)[:30])
    assert tally["registers"] + tally["columns"] + tally["constants"] + tally["refused"] == COUNT
    assert tally["ERROR"] < COUNT / 2 < tally["registers"]
