"""Each public call describes its parameters and its result, and has an example that runs."""

import doctest
import inspect
import re

import pytest

import slotwise as sw
from slotwise.studies.advise.advise import Advice
from slotwise.studies.check.check import Findings
from slotwise.studies.compare import Comparison
from slotwise.studies.formula import Formula

METHODS = {
    sw.Policy: "parse read under updated overridden expand diff to_config",
    sw.Study: "of compare save open",
    sw.Run: "amount slots_at",
    Advice: "followed submit_lines export",
    Comparison: "figure",
    Findings: "of",
    Formula: "on given at same_as never_below_request never_falls worst_waste mean_waste sizes_mib",
}
CALLS = {
    **{name: getattr(sw, name) for name in dir(sw) if inspect.isfunction(getattr(sw, name))},
    **{f"charts.{name}": getattr(sw.charts, name) for name in sw.charts.__all__},
    **{
        f"samples.{name}": function
        for name, function in inspect.getmembers(sw.samples, inspect.isfunction)
        if function.__module__ == sw.samples.__name__ and not name.startswith("_")
    },
    **{f"{owner.__name__}.{name}": getattr(owner, name) for owner in METHODS for name in METHODS[owner].split()},
}


@pytest.mark.parametrize("name", CALLS)
def test_a_public_call_is_described_and_its_example_runs(name, tmp_path, monkeypatch):
    text, signature = inspect.getdoc(CALLS[name]), inspect.signature(CALLS[name])
    described = re.findall(r"(?m)^    (\w+): ", text.partition("Args:\n")[2].partition("\n\n")[0])
    assert described == [each for each in signature.parameters if each != "self"]
    assert ("\nReturns:\n" in text) == (signature.return_annotation is not None)

    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    assert any(f"{name.rpartition('.')[2]}(" in line.source for line in example.examples)
    assert doctest.DocTestRunner().run(example).failed == 0
