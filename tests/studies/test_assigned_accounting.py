"""Groups, limits and priorities that the site's config gives to jobs. The schedd evaluates each in the job's ad."""

import pandas as pd
import pytest

import slotwise as sw
from tables import jobs, machine, policy

POOL = machine(4, 16384, count=6)
SITE = "GROUP_NAMES = a, b\nGROUP_QUOTA_a = 20\nGROUP_QUOTA_b = 4\nDB_LIMIT = 3\n"
QUEUE = jobs([1024] * 60, user="ann")


def transform(commands):
    return f"JOB_TRANSFORM_NAMES = T\nJOB_TRANSFORM_T @=end\n{commands}\n@end\n"


INTO_B = transform('SET AccountingGroup strcat("b.", Owner)')
INTO_DB = transform('SET ConcurrencyLimits "db"')
WAYS = [
    (INTO_B, 4),
    (transform('SET AcctGroup "b"\nSET AccountingGroup join(".", AcctGroup, Owner)'), 4),
    ('SUBMIT_ATTRS = AccountingGroup\nAccountingGroup = strcat("b.", Owner)', 4),
    (INTO_DB, 3),
    (transform("SET ConcurrencyLimits Owner") + "ANN_LIMIT = 2", 2),
    ('SUBMIT_ATTRS = ConcurrencyLimits\nConcurrencyLimits = "db"', 3),
]


def starts(site, queue, **options):
    return sw.replay(site, POOL, queue, window=(0, 1800), **options).attempts["job"].tolist()


@pytest.mark.parametrize(("config", "running"), WAYS)
def test_a_table_without_the_column_is_charged_as_the_config_says_with_or_without_a_baseline(config, running):
    site = policy(SITE + config)
    assert len(starts(site, QUEUE)) == len(starts(site, QUEUE, baseline=site)) == running


@pytest.mark.parametrize(
    ("attribute", "columns"), [("AccountingGroup", {"group": "b"}), ("ConcurrencyLimits", {"concurrency_limits": "db"})]
)
def test_a_transform_can_take_a_group_or_a_limit_away(attribute, columns):
    assert len(starts(policy(SITE + transform(f"DELETE {attribute}")), QUEUE.assign(**columns))) == 24


def test_a_job_keeps_its_own_group_against_submit_attrs():
    site = policy(SITE + 'SUBMIT_ATTRS = AccountingGroup\nAccountingGroup = "b.all"')
    assert len(starts(site, QUEUE.assign(group="a"))) == 20


def test_a_jobs_own_expression_counts_where_its_cell_is_empty():
    queue = QUEUE.assign(AccountingGroup_expr='strcat("b.", Owner)')
    assert len(starts(policy(SITE), queue)) == 4 and len(starts(policy(SITE), queue.assign(group="a"))) == 20


def test_a_priority_can_be_an_expression():
    site = policy("MAX_JOBS_RUNNING = 1\n" + transform("SET JobPrio RequestMemory"))
    assert starts(site, jobs([1024, 3072, 2048], user="ann")) == [1]


def test_a_verdict_doubts_only_what_cannot_be_worked_out():
    today = policy(SITE)
    followed = sw.compare(today, policy(SITE + INTO_DB), POOL, QUEUE, seeds=3)
    assert followed.judgement == "worse" and "not replayed" not in followed.verdict
    by_machine = policy(SITE + transform('SET ConcurrencyLimits strcat("db,", TARGET.Machine)'))
    doubted = sw.compare(today, by_machine, POOL, QUEUE, seeds=3)
    assert doubted.judgement == "cannot tell" and "`ConcurrencyLimits` has no value" in doubted.verdict


def test_history_cannot_undo_the_limit_that_submit_attrs_gave():
    today = policy(SITE + 'SUBMIT_ATTRS = ConcurrencyLimits\nConcurrencyLimits = "db"')
    result = sw.compare(today, policy(SITE), POOL, QUEUE.assign(concurrency_limits="db"), seeds=3)
    assert result.judgement == "cannot tell" and "cannot undo the ConcurrencyLimits" in result.verdict


@pytest.mark.parametrize(("config", "line"), [(INTO_B, "GROUP_ACCEPT_SURPLUS_B = true"), (INTO_DB, "DB_LIMIT = 24")])
def test_diagnose_finds_the_barrier(config, line):
    assert sw.diagnose(policy(SITE + config), POOL, QUEUE).table["config"].iloc[0].strip() == line


def test_check_judges_the_jobs_as_they_are_charged():
    site = policy(SITE + INTO_B, GROUP_QUOTA_b=0)
    codes = {each.code for each in sw.check(site, POOL, QUEUE.assign(group="unheard_of"))}
    assert "group-without-quota" in codes and "unknown-group" not in codes


@pytest.mark.parametrize("change", [{"GROUP_QUOTA_a": 8}, {"SLOT_WEIGHT": "Memory / 4096"}])
def test_a_plan_promises_that_no_job_is_lost_only_without_preemption(change):
    for preempts in (False, True):
        today = policy(SITE + ("PREEMPTION_REQUIREMENTS = true" if preempts else ""))
        assert ("no running job is lost" in sw.rollout(today, today.updated(**change), POOL).verdict) != preempts


@pytest.mark.parametrize(
    "columns",
    [
        {"group": "small"},
        {"AccountingGroup": "small.ann"},
        {"accounting_group": "small"},
        {"accounting_group": "small", "accounting_group_user": "lab"},
        {"group": "small", "submitter_ceiling": -1},
    ],
)
def test_a_table_made_in_python_names_its_groups_as_htcondor_does(columns):
    today = sw.Policy.parse("GROUP_NAMES = small\nGROUP_QUOTA_small = 3\nCLAIM_PARTITIONABLE_LEFTOVERS = false", "25.7")
    machines = pd.DataFrame({"name": ["node"], "count": 8, "cpus": 1, "ram_mib": 4096})
    history = pd.DataFrame({"submit_s": [0] * 8, "runtime_s": 3600, "cpus": 1, "user": "ann", **columns})
    run = sw.replay(today, machines, history)
    assert (run.jobs["wait_s"] < 1800).sum() == 3
    assert set(run.jobs["group"]) == {"small"}
