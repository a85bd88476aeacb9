import pandas as pd
import pytest

import slotwise as sw
from tables import PARTITIONABLE, jobs, machine, policy

NODE = machine(4, 8192)


def test_the_window_runs_from_the_first_submit_to_the_last_end():
    run = sw.replay(policy(), NODE, jobs([100, 100, 10**6], submit_s=[1.7e9, 1.7e9 + 500, 1.8e9]))
    assert run.window == (1.7e9, run.attempts["end_s"].max())


def test_a_window_cuts_attempts_off():
    run = sw.replay(policy(), machine(1, 1024), jobs([100] * 3, submit_s=[0, 0, 5000]), window=(0, 1000))
    assert run.attempts[["outcome", "end_s"]].to_numpy().tolist() == [["running", 1000]]
    assert list(run.unfinished["reason"]) == ["still running", "still waiting", "submitted after the window"]


@pytest.mark.parametrize(
    ("knobs", "columns", "reason"),
    [
        ({}, {"cpus": 5}, "fits no slot"),
        ({}, {"request_gpus": 1}, "fits no slot"),
        ({"START": "RequestMemory < 100"}, {}, "START rule out"),
        ({}, {"requirements_expr": 'Machine == "elsewhere"'}, "Requirements or START"),
        ({}, {"request_memory_expr": "Missing * 2"}, "not a number"),
        ({}, {"request_memory_expr": '"2GB"'}, "not a number"),
        ({"MODIFY_REQUEST_EXPR_REQUESTMEMORY": 1}, {}, "refuses its claim"),
        ({}, {"requirements_expr": "Memory * 1024 >= 9e9"}, "Requirements or START"),
        ({}, {"requirements_expr": "Memory < 100"}, "never matched"),
    ],
)
def test_a_job_that_never_starts_is_listed_with_the_reason(knobs, columns, reason):
    run = sw.replay(policy(**knobs), NODE, jobs([1000], **columns))
    assert run.attempts.empty
    assert reason in run.unfinished["reason"][0]
    assert run.summary["jobs_abandoned"] == 1
    assert run.ledger["share"].sum() == pytest.approx(2)


def test_a_clause_that_the_inputs_cannot_settle_is_taken_as_true_and_listed():
    site = policy(START="NODE_IS_HEALTHY =?= true && RequestMemory < 2000")
    run = sw.replay(site, NODE, jobs([1000, 3000], requirements_expr='Arch == "X86_64"'))
    assert list(run.attempts["job"]) == [0]
    assert all(name in run.notes[0] for name in ("NODE_IS_HEALTHY", "Arch"))


def test_that_a_job_fits_is_never_assumed():
    queue = jobs([None] * 4, request_memory_expr="WantWholeNode =?= true ? TARGET.TotalMemory : 3000")
    assert len(sw.replay(policy(), NODE, queue, window=(0, 1000)).attempts) == 2


def test_a_job_that_only_a_part_full_slot_accepts_waits_for_one():
    queue = jobs([100, 100], requirements_expr=["Cpus < 4", None], submit_s=[0, 500])
    assert list(sw.replay(policy(), NODE, queue).attempts["job"]) == [1, 0]


def test_a_clause_is_judged_where_the_inputs_have_its_attribute():
    nodes = pd.concat([machine(4, 8192, name="arm", Arch="aarch64"), machine(8, 8192, name="x86", Arch="X86_64")])
    run = sw.replay(policy(), nodes, jobs([1000], requirements_expr='Arch == "x86_64"'))
    assert list(run.attempts["machine"]) == ["x86"]


def test_start_can_read_what_the_config_advertises():
    site = policy("Limit = 500\nSTARTD_ATTRS = $(STARTD_ATTRS), Limit\nSTART = RequestMemory <= Limit")
    assert list(sw.replay(site, NODE, jobs([600, 400])).attempts["job"]) == [1]


class TestWhoUsedTheDefault:
    TODAY = policy(JOB_DEFAULT_REQUESTMEMORY=2048)
    PROPOSAL = policy(JOB_DEFAULT_REQUESTMEMORY="1GB")

    def requests(self, queue, **options):
        return list(sw.replay(self.PROPOSAL, NODE, queue, **options).attempts["request_memory_mib"])

    def test_an_empty_request_takes_the_default(self):
        assert self.requests(jobs([None, 2048])) == [1024, 2048]

    def test_the_baselines_number_is_taken_as_the_default_and_can_be_read_the_other_way(self):
        assert self.requests(jobs([2048, 2000]), baseline=self.TODAY) == [1024, 2000]
        assert self.requests(jobs([2048, 2000]), baseline=self.TODAY, presume_default=False) == [2048, 2000]

    def test_the_baselines_expression_is_the_default_however_it_is_printed(self):
        printed = "IfThenElse(MemoryUsage isnt undefined, MemoryUsage, (ImageSize + 1023) / 1024)"
        queue = jobs([None, None], request_memory_expr=[printed, "100 * 3"])
        assert self.requests(queue, baseline=policy(PARTITIONABLE, "7.8"), presume_default=False) == [1024, 300]


class TestSaturatedDemand:
    def test_throughput_is_bound_by_memory(self):
        run = sw.replay(policy(CLAIM_WORKLIFE=-1), machine(8, 8192), jobs([2048] * 5), demand="saturated")
        hours = (run.window[1] - run.window[0]) / 3600
        assert run.summary["finished_core_hours"] / hours == pytest.approx(4 * 3600 / 3600.1)
        assert run.amount("cpus", "stranded") / hours == pytest.approx(4)
        assert (run.unfinished["reason"] == "still waiting").sum() == 8

    def test_two_policies_get_the_same_stream_and_window(self):
        queue = jobs([500, 1000, 4000], runtime_s=[100, 700, 300])
        first, second = (sw.replay(policy(MEMORY=mib), NODE, queue, "saturated", seed=3) for mib in (4096, 16384))
        assert first.window == second.window
        assert list(first.jobs["job"][:20]) == list(second.jobs["job"][:20])

    @pytest.mark.parametrize(
        ("knobs", "odd_job"),
        [
            ({}, {"requirements_expr": "Memory >= 32000"}),
            ({"MUST_MODIFY_REQUEST_EXPRS": True}, {"request_memory_mib": 8010}),
        ],
    )
    def test_jobs_that_no_empty_slot_takes_do_not_clog_the_backlog(self, knobs, odd_job):
        queue = pd.concat([jobs([1024] * 9), jobs([1024]).assign(**odd_job)])
        run = sw.replay(policy(CLAIM_WORKLIFE=-1, **knobs), machine(4, 8050), queue, "saturated", (3600, 101 * 3600))
        assert run.summary["finished_core_hours"] == pytest.approx(400 * 3600 / 3600.1)

    def test_it_ends_when_no_job_can_run(self):
        assert sw.replay(policy(), NODE, jobs([10**6]), demand="saturated").attempts.empty


@pytest.mark.parametrize(
    "options",
    [
        {"demand": "heavy"},
        {"window": (5, 5)},
        {"window": 60},
        {"seed": -1},
        {"policy": "MEMORY = 1"},
        {"baseline": "config.d"},
        {"assumptions": {}},
    ],
)
def test_impossible_options_are_refused(options):
    with pytest.raises(sw.InputError):
        sw.replay(**{"policy": policy(), "machines": NODE, "jobs": jobs([1])} | options)


def test_a_run_prints_and_draws_itself_with_users_text_kept_as_text():
    run = sw.replay(policy(), NODE, jobs([10**6, 100], job=["<script>[bold]$x$", "b"]))
    assert "<script>[bold]$x$" in repr(run)
    assert "&lt;script&gt;[bold]<span>$</span>x" in run._repr_html_()
