import pandas as pd
import pytest

import slotwise as sw
from slotwise.classad.evaluator import value_of
from slotwise.classad.parser import parse
from slotwise.classad.tree import Literal
from slotwise.inputs.tables import checked_jobs
from slotwise.model.ad_templates import describe
from slotwise.model.pool import build_pool
from slotwise.rules import attributes as var

C1, C2 = "TARGET.Memory * 1024 >= ImageSize", "RequestMemory * 1024 >= ImageSize"
BARE_C1, C3 = "Memory * 1024 >= ImageSize", "TARGET.Memory >= RequestMemory"
DISK = "TARGET.Disk >= DiskUsage"


def form(release="25.7", config="", **job):
    policy = sw.Policy.parse(config, release)
    pool = build_pool(policy, pd.DataFrame([{"name": "node", "cpus": 2, "ram_mib": 4096}]))
    jobs = checked_jobs(pd.DataFrame([{"submit_s": 0, "runtime_s": 1, "cpus": 1, **job}]))
    return describe(policy.config, pool, jobs, sw.Assumptions())[0].forms[0]


@pytest.mark.parametrize(
    ("release", "job", "expected"),
    [
        ("6.8", {}, BARE_C1),
        ("6.8", {"requirements_expr": "VirtualMemory > 5"}, f"VirtualMemory > 5 && {BARE_C1}"),
        ("6.8", {"requirements_expr": "RequestMemory > 5"}, "RequestMemory > 5"),
        ("7.4.4", {}, f"{BARE_C1} && {C2}"),
        ("7.4.4", {"requirements_expr": "Memory > RequestMemory"}, f"Memory > RequestMemory && {C2}"),
        ("7.6.3", {"requirements_expr": "Memory > RequestMemory"}, "Memory > RequestMemory"),
        ("7.6.3", {"requirements_expr": "RequestMemory > 5"}, f"RequestMemory > 5 && {C1}"),
        ("7.6.3", {"requirements_expr": "Memory > 766"}, f"Memory > 766 && {C2}"),
        ("7.8", {"request_memory_expr": "1"}, C3),
        ("7.8", {"request_memory_expr": "0"}, "true"),
        ("8.8", {"request_memory_expr": "1"}, "true"),
        ("25.7", {"request_memory_expr": "undefined"}, "true"),
        ("25.7", {"requirements_expr": "Memory > 766"}, f"Memory > 766 && {C3}"),
        ("25.7", {"vm_memory_mib": 500}, "TARGET.TotalMemory >= MY.JobVMMemory"),
        ("25.7", {"vm_memory_mib": 500, "JobVMType": "xen"}, "true"),
        ("25.7", {"requirements_expr": f"{DISK} && {C3}"}, f"{DISK} && {C3}"),
        ("25.7", {"requirements_expr": f"{DISK} && {C1} && {C2}"}, f"{DISK} && {C3}"),
        ("7.6.3", {"requirements_expr": f"{DISK} && {C3}"}, f"{DISK} && {C1} && {C2}"),
    ],
)
def test_each_release_appends_its_own_memory_clauses_once(release, job, expected):
    assert form(release, **job).requirements == parse(expected)


def test_the_config_adds_to_requirements_rank_and_attributes():
    config = (
        "APPEND_REQUIREMENTS = Never\nAPPEND_REQ_VANILLA = Site == 1\nDEFAULT_RANK = Mips\nAPPEND_RANK = Memory\n"
        "SUBMIT_ATTRS = Site\nSite = 1"
    )
    plain = form(config=config)
    assert (plain.requirements, plain.rank) == (parse(f"Site == 1 && {C3}"), parse("Mips + Memory"))
    assert dict(plain.attributes)["site"] == Literal(1)
    recorded = form(config=config, requirements_expr=f"Site == 1 && {C3}", rank_expr="KFlops + Memory", Site_expr="2")
    assert (recorded.requirements, recorded.rank) == (plain.requirements, parse("KFlops + Memory"))
    assert dict(recorded.attributes)["site"] == Literal(2)


@pytest.mark.parametrize(
    ("release", "expected"),
    [("6.8", "undefined"), ("7.6.3", "ceiling(ifThenElse(JobVMMemory =!= undefined, JobVMMemory, ImageSize/1024.0))")],
)
def test_old_releases_have_no_knob_for_the_default(release, expected):
    assert form(release, "JOB_DEFAULT_REQUESTMEMORY = 2048").request == parse(expected)


@pytest.mark.parametrize("column", ["PeriodicHold_expr", "periodic_hold_expr", "periodic_hold", "PeriodicHold"])
def test_a_jobs_own_periodic_expression_is_always_read(column):
    attributes = dict(form(**{column: "MemoryUsage > Limit", "Limit_expr": "2 * 3"}).attributes)
    assert (attributes["periodichold"], attributes["limit"]) == (parse("MemoryUsage > Limit"), parse("2 * 3"))


@pytest.mark.parametrize(
    ("config", "job", "expected"),
    [
        ("", {"retry_request_memory": "2GB, 4GB"}, [2048, 4096, 4096]),
        ("", {"retry_request_memory": "2GB, RequestMemory * 3"}, [2048, 6144, 18432]),
        ("", {"request_memory_expr": "1GB, 2GB, 3GB"}, [2048, 3072, 3072]),
        ("", {"retry_request_memory_increase": "1GB", "retry_request_memory_max": 2500}, [2048, 2500, 2500]),
        ("", {"retry_request_memory_increase": "RequestMemory * 2"}, [2048, 2048, 2048]),
        ("", {"request_memory_expr": "2 * 512", "retry_request_memory": "2GB"}, [1024, 1024, 1024]),
        ("JOB_DEFAULT_REQUESTMEMORY = 1GB, 4GB", {"request_memory_mib": None}, [4096, 4096, 4096]),
    ],
)
def test_each_form_of_retry(config, job, expected):
    retry, requests = form(config=config, **{"request_memory_mib": 1024} | job).retry, [1024]
    for index in range(3):
        known = {var.RETRIES: index, var.REQUEST_MEMORY: requests[-1]}
        requests.append(value_of(retry, {"requestmemory": Literal(requests[-1])}, variables=known))
    assert requests[1:] == expected
