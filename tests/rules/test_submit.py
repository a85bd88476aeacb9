import json
import re

import pytest

import slotwise as sw
from recorded import RECORDINGS, cases
from slotwise.classad.evaluator import value_of
from slotwise.classad.parser import parse
from slotwise.classad.tree import Literal
from slotwise.rules.submit.memory import request_tree, rounded_by_schedd


def has_one_request(case):
    return case["id"].startswith("request:") and not re.search(",0|undefined$", case["id"])


@pytest.mark.parametrize("case", cases("submit.jsonl", has_one_request))
def test_a_request_is_read_as_condor_submit_reads_it(case):
    text = re.search(r"request_memory = (.*)", case["submit"])[1]
    if case["observed"]["accepted"]:
        assert request_tree(text) == parse(case["observed"]["attributes"]["RequestMemory"])
    else:
        with pytest.raises(sw.InputError):
            request_tree(text)


def test_usage_is_rounded_as_the_schedd_rounds_it():
    config, recorded = (
        sw.Policy(release="25.7").config,
        json.loads((RECORDINGS / "behaviours/e_usage_rounding.json").read_text()),
    )
    ours = [
        value_of(rounded_by_schedd(config, "ResidentSetSize", Literal(case["set_kib"]))) for case in recorded["cases"]
    ]
    assert ours == [case["observed"]["ResidentSetSize"] for case in recorded["cases"]]
