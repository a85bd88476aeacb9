"""`check`, `explain` and a replay tell the same of quotas, ceilings and limits."""

import os
import random

import pandas as pd
import pytest

import slotwise as sw
from sharing_traps import AB, NESTED, POOL, TRAPS, queue, quotas
from slotwise.studies.check.sharing import KEEP_JOBS_OUT
from tables import policy

EACH_TRAP = pytest.mark.parametrize("trap", TRAPS, ids=[f"{trap.code}-{place}" for place, trap in enumerate(TRAPS)])


def codes(config, jobs=None, machines=POOL):
    return {each.code: each for each in sw.check(policy(config), machines, jobs)}


def running(config, jobs):
    run = sw.replay(policy(config), POOL, jobs)
    is_running = run.jobs["submit_s"] + run.jobs["wait_s"] < 2000
    return is_running.groupby(run.jobs["user"]).sum().tolist()


def explained(config, job):
    lines = {"accounting_group": job.get("group"), "concurrency_limits": job.get("concurrency_limits")}
    text = "".join(f"{command} = {value}\n" for command, value in lines.items() if isinstance(value, str))
    text += f"request_memory = {job['request_memory_mib']}\nqueue"
    ceiling = job.get("submitter_ceiling")
    return sw.explain(policy(config), POOL, text, user=job["user"], ceiling=None if pd.isna(ceiling) else ceiling)


@EACH_TRAP
def test_a_trap_is_found_and_its_twin_is_sound(trap):
    assert trap.code in codes(trap.faulty.config, trap.faulty.jobs)
    twin = codes(trap.sound.config, trap.sound.jobs)
    assert trap.code not in twin and all(each.severity == "note" for each in twin.values())


@EACH_TRAP
def test_a_replay_falls_into_the_trap_and_not_into_its_twin(trap):
    assert [running(side.config, side.jobs) for side in trap[1:]] == [trap.faulty.running, trap.sound.running]


@pytest.mark.parametrize("trap", [trap for trap in TRAPS if trap.code in KEEP_JOBS_OUT])
def test_explain_does_not_say_that_a_job_starts_which_is_kept_out(trap):
    faulty, sound = (explained(side.config, side.jobs.iloc[-1]) for side in trap[1:])
    assert trap.code in faulty.fault and "starts on" not in str(faulty)
    assert sound.fault is None and "starts on 6 of 6" in str(sound)


def test_explain_speaks_only_of_the_jobs_own_groups():
    config = NESTED + "GROUP_NAMES = $(GROUP_NAMES), c, d.x"
    notes = {group: " ".join(explained(config, queue(group).iloc[0]).notes) for group in ("a", "b", "d.x", "e")}
    assert "parent-starves-children" in notes["a"] and "[" not in notes["b"]
    assert "orphaned-group" in notes["d.x"] and "unknown-group" in notes["e"]


def test_explain_gives_the_quota_and_what_the_slot_is_charged():
    job = queue({"group": "a", "request_memory_mib": 8192}).iloc[0]
    by_cores, by_memory = (
        " ".join(explained(quotas(12, 12) + weight, job).steps["outcome"])
        for weight in ("", "SLOT_WEIGHT = max({Cpus, Memory / 4096})")
    )
    assert "quota is 12 of the pool's weight of 24" in by_cores
    assert "counts as 1 against the quota. If memory were charged, it would count as 2" in by_cores
    assert "counts as 2 against the quota." in by_memory and "protect" not in by_memory


@pytest.mark.parametrize("ceiling", [-1, float("nan"), "4"])
def test_a_ceiling_is_a_number(ceiling):
    with pytest.raises(sw.InputError, match="not a ceiling"):
        sw.explain(policy(), POOL, "queue", ceiling=ceiling)


def test_without_jobs_a_group_with_no_quota_is_a_warning_and_a_quota_of_zero_is_meant():
    found = codes("\n" + AB + "GROUP_QUOTA_a = 24")["group-without-quota"]
    assert (found.severity, found.line) == ("warning", 2) and "`b`" in found.message
    assert not codes(quotas(24, 0))
    assert codes(quotas(24, 0), queue("b"))["group-without-quota"].severity == "error"


def test_a_macro_that_looks_like_a_quota_names_no_group():
    assert not codes("GROUP_QUOTA_TOTAL = 24\n" + quotas("$(GROUP_QUOTA_TOTAL) / 2", 12))


def test_quotas_are_held_against_the_machines_that_are_there_at_once():
    by_turns = pd.concat([POOL.assign(until_s=100), POOL.assign(name="later", from_s=100)])
    assert "the pool has 24" in codes(quotas(24, 24), machines=by_turns)["quotas-above-pool"].message
    assert not codes(quotas(24, 24), machines=by_turns.drop(columns="until_s"))


def test_memory_is_judged_by_the_slots_that_jobs_get():
    jobs, today = queue({"group": "a", "request_memory_mib": None}, "b"), quotas(12, 12)
    assert not codes(today + "JOB_DEFAULT_REQUESTMEMORY = 4096", jobs)
    assert "quota-ignores-memory" in codes(today + "JOB_DEFAULT_REQUESTMEMORY = 8192", jobs)
    rounded = (
        "JOB_DEFAULT_REQUESTMEMORY = 4096\nMODIFY_REQUEST_EXPR_REQUESTMEMORY = quantize(RequestMemory, {1024, 8192})"
    )
    assert "quota-ignores-memory" in codes(today + rounded, jobs)


def test_memory_that_binds_for_all_groups_alike_is_only_a_note():
    alike = queue(*({"group": name, "request_memory_mib": 8192} for name in "ab"))
    assert codes(quotas(12, 12), alike)["quota-ignores-memory"].severity == "note"


@pytest.mark.parametrize("seed", range(int(os.environ.get("SLOTWISE_QUOTA_SEEDS", 25))))
def test_check_says_that_a_group_never_starts_just_when_a_replay_starts_none_of_it(seed):
    draw, names = random.Random(seed), ["a", "a.x", "a.x.p", "a.y", "b"]
    lines = [f"GROUP_NAMES = {', '.join(names)}"]
    for name in names:
        lines.append(draw.choice(["", *(f"GROUP_QUOTA_{kind}{name} = {quota}" for kind, quota in _QUOTAS)]))
        lines.append(draw.choice(["", "", f"GROUP_ACCEPT_SURPLUS_{name} = true"]))
    lines += [f"{knob} = {draw.random() < chance}" for knob, chance in _SWITCHES.items()]
    config, jobs = "\n".join(lines), queue(draw.choice(names))
    is_named = any(each.code == "group-without-quota" for each in sw.check(policy(config), POOL, jobs).of("error"))
    assert is_named == (running(config, jobs) == [0]), config
    assert is_named == bool(explained(config, jobs.iloc[0]).fault)


_QUOTAS = [("", 0), ("", 4), ("", 12), ("", 24), ("DYNAMIC_", 0.03), ("DYNAMIC_", 0.5), ("DYNAMIC_", 1)]
_SWITCHES = {
    "NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION": 0.5,
    "NEGOTIATOR_STRICT_ENFORCE_QUOTA": 0.7,
    "GROUP_AUTOREGROUP": 0.1,
}
