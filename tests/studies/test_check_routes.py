import pytest

import slotwise as sw
from tables import jobs, machine, policy

NODE = machine(32, 131072)
ROUTE, AFTER = "JOB_ROUTER_ROUTE_BATCH", "JOB_ROUTER_TRANSFORM_MEM"
WHOLE_NODE = "SET RequestMemory TARGET.TotalMemory ? TotalMemory * 95 / 100 : 2000"


def routed(route="", after="", release="25.7"):
    text = f"JOB_ROUTER_ROUTE_NAMES = Batch\n{ROUTE} @=end\nSET Routed true\n{route}\n@end\n"
    if after:
        text += f"JOB_ROUTER_POST_ROUTE_TRANSFORM_NAMES = Mem\n{AFTER} @=end\n{after}\n@end\n"
    return policy(text, release)


def faults(site):
    return [(each.code, each.knob) for each in sw.check(site, NODE).of("error", "warning")]


@pytest.mark.parametrize(
    ("route", "after", "expected"),
    [
        ("", "EVALSET RequestMemory maxMemory ?: 2000", [("request-overwritten", AFTER)]),
        ("", "EVALSET RequestMemory maxMemory ?: RequestMemory ?: 2000", []),
        ("default_mem = 3000", "SET RequestMemory $(default_mem)", [("request-overwritten", AFTER)]),
        ("COPY RequestMemory Asked\nSET RequestMemory 1", "EVALSET RequestMemory Asked", []),
        ("EVALSET RequestMemory maxMemory", "", [("can-be-undefined", ROUTE)]),
        ("REQUIREMENTS maxMemory > 0\nEVALSET RequestMemory maxMemory", "", []),
        ("", "REQUIREMENTS maxMemory > 0\nEVALSET RequestMemory maxMemory", []),
        ("", WHOLE_NODE, [("can-be-undefined", AFTER)]),
        ("", f"REQUIREMENTS WantWholeNode\n{WHOLE_NODE}", [("can-be-undefined", AFTER)]),
        ("", WHOLE_NODE.replace(" ?", " =!= UNDEFINED ?"), []),
        (
            "",
            f"EVALMACRO whole WantWholeNode ?: false\nif $(whole)\n{WHOLE_NODE}\nendif",
            [("can-be-undefined", AFTER)],
        ),
        ("UNIVERSE VANILLA", WHOLE_NODE, []),
        ("EditJobInPlace = true", WHOLE_NODE, []),
        ("EVALSET RequestMemory 4 GB", "", [("wrong-units", ROUTE)]),
        ("SET RequestMemory max({RequestMemory, 2048}", "", [("unreadable", ROUTE)]),
    ],
)
def test_a_route_is_tried_with_its_transforms(route, after, expected):
    assert faults(routed(route, after)) == expected


def test_a_name_that_no_route_has():
    assert faults(policy("JOB_ROUTER_ROUTE_NAMES = Gone")) == [("unreadable", "JOB_ROUTER_ROUTE_NAMES")]


def test_routes_as_classads_were_read_once():
    text = 'JOB_ROUTER_ENTRIES = [ name = "Old"; set_RequestMemory = 2000; ]\nJOB_ROUTER_ROUTE_NAMES = Old'
    assert faults(policy(text, "10.0")) == [("request-overwritten", "JOB_ROUTER_ENTRIES")]
    assert ("not-in-release", "JOB_ROUTER_ENTRIES") in faults(policy(text, "24.0"))


def test_a_changed_route_is_never_called_harmless():
    today, proposal = (routed(f"SET RequestMemory {each}") for each in (2000, 4000))
    assert ROUTE in sw.compare(today, proposal, NODE, jobs([2000] * 8), seeds=2).verdict
