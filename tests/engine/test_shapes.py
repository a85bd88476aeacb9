"""Forms that differ only in texts and numbers are compiled once, and replay as they would one by one."""

import numpy as np
import pandas as pd
import pytest

import slotwise as sw
from slotwise.model.pool import build_pool
from slotwise.simulation import simulation
from tables import jobs, machine, policy

REQUIREMENTS = [
    'TARGET.Machine != "N{host}"',
    'TARGET.Machine =!= "N{host}" && TARGET.Machine =!= "n{other}"',
    'TARGET.Rack == "r{other}" || TARGET.Memory * {small} >= {mib}',
    'regexp("n[{host}{other}]", TARGET.Machine)',
    'stringListMember(TARGET.Machine, "n{host},n{other}")',
    "TARGET.Cpus - {small} >= {sign}",
]
REQUESTS = [
    None,
    "{mib}",
    "{small}GB",
    "{mib} * (NumJobStarts + 1)",
    "max({{{mib}, MemoryUsage * 3 / 2}})",
    "{mib}.5 * RequestCpus",
]
CONFIGS = [
    "START = RequestMemory <= $(DETECTED_MEMORY) / 4",
    "MODIFY_REQUEST_EXPR_REQUESTMEMORY = quantize(RequestMemory, $(DETECTED_MEMORY) / 16)",
    'STARTD_ATTRS = Banned\nBanned = "u$INT(ODD)"\nODD = $(DETECTED_MEMORY) % 2\nSTART = Owner != Banned',
    "CGROUP_MEMORY_LIMIT_POLICY = hard\nSYSTEM_PERIODIC_RELEASE = NumJobStarts < 3",
    'STARTD_ATTRS = Rule\nRule = "RequestMemory < $(DETECTED_MEMORY) / 4"\nSTART = eval(Rule)',
]


def drawn_site(seed):
    random, count = np.random.default_rng(seed), 120

    def filled(templates):
        template = templates[random.integers(len(templates))]
        host, other, small, sign = random.integers([0, 0, 1, -1], [6, 6, 4, 2])
        mib = 500 * random.integers(1, 9)
        return template and template.format(host=host, other=other, small=small, sign=sign, mib=mib)

    machines = pd.DataFrame({"name": [f"n{n}" for n in range(6)], "cpus": 4, "ram_mib": 12_000 + 7 * np.arange(6)})
    history = jobs(
        random.integers(1, 4000, count),
        submit_s=np.sort(random.integers(0, 3000, count)),
        runtime_s=random.integers(100, 900, count),
        peak_memory_mib=random.integers(1, 2500, count),
        user=random.choice(["u0", "u1", "u2"], count),
        requirements_expr=[filled(REQUIREMENTS) for _ in range(count)],
        request_memory_expr=[filled(REQUESTS) for _ in range(count)],
        retry_request_memory=[filled([None, "4096, {small}4000"]) for _ in range(count)],
        periodic_remove=[filled([None, "JobStatus == 1 && time() - QDate > {mib}"]) for _ in range(count)],
    )
    return policy(CONFIGS[seed % len(CONFIGS)]), machines.assign(Rack=["r0", "R1", "r2", None, "r4", "r1"]), history


@pytest.mark.parametrize("seed", range(len(CONFIGS)))
def test_merged_forms_give_the_same_attempts_and_ledger(seed, monkeypatch):
    site = drawn_site(seed)
    together = sw.replay(*site)
    monkeypatch.setattr(simulation, "merged", lambda side, _owner: side)
    apart = sw.replay(*site)
    assert len(apart.attempts) > 40
    pd.testing.assert_frame_equal(together.attempts, apart.attempts)
    pd.testing.assert_frame_equal(together.ledger, apart.ledger)


def test_hosts_that_jobs_avoid_and_sizes_of_ram_make_one_program():
    machines = pd.DataFrame({"name": [f"n{n}" for n in range(30)], "cpus": 4, "ram_mib": 12_000 + np.arange(30)})
    history = jobs([2048] * 30, requirements_expr=[f'TARGET.Machine != "n{n}"' for n in range(30)])
    today = policy(CONFIGS[0])
    assert simulation.prepare(today, build_pool(today, machines), history).problem.programs.shape[:2] == (1, 1)


@pytest.mark.parametrize(
    ("operator", "hosts"), [("==", ["n1", "N2"]), ("=?=", ["n1"]), ("!=", ["N2", "n1"]), ("=!=", ["N2", "n1"])]
)
def test_only_the_strict_comparison_of_texts_minds_their_case(operator, hosts):
    machines = pd.concat([machine(1, 4000).assign(name=name) for name in ("n1", "N2")])
    wanted = [f'TARGET.Machine {operator} "{name}"' for name in ("n1", "n2")]
    run = sw.replay(policy(), machines, jobs([100, 100], requirements_expr=wanted))
    assert run.attempts.sort_values("job")["machine"].tolist() == hosts


@pytest.mark.parametrize(
    "text",
    [
        "START = RequestMemory * 10 < $(DETECTED_MEMORY)",
        "LARGE = $(DETECTED_MEMORY) > 15000\nif $INT(LARGE)\nSTART = true\nelse\nSTART = false\nendif",
        "START = $(START_$(HOSTNAME):false)\nSTART_large = true",
        "START = $(NUM_CPUS) > 2",
    ],
)
def test_a_rule_that_reads_the_machine_is_read_on_each(text):
    machines = pd.DataFrame({"name": ["small", "large"], "cpus": [2, 4], "ram_mib": [10_000, 20_000]})
    for inventory in (machines, machines[::-1], machines.assign(cpus_are_advertised=True)):
        run = sw.replay(policy(text), inventory, jobs([1500] * 6))
        assert set(run.attempts["machine"]) == {"large"}
