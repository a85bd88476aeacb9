"""What a verdict stands on: the history, the lines that are only assumed, and jobs that never start."""

import numpy as np
import pandas as pd
import pytest

import slotwise as sw
from recorded import stock_run, trial_policy
from tables import jobs, machine, policy

POOL = machine(16, 32_768, count=2)
# Memory holds 8 of these on a machine, and 18 would run at once if they could.
CRAMPED = jobs([4096] * 300, submit_s=np.arange(300) * 300.0, runtime_s=5400, peak_memory_mib=2000)
GAIN = "MEMORY = 1.5 * $(DETECTED_MEMORY)\n"


def studies(today, proposal, machines, history):
    return [
        sw.compare(today, proposal, machines, history, seeds=2),
        sw.risk(proposal, machines, history, baseline=today),
        sw.sweep(proposal, machines, history, CLAIM_WORKLIFE=[600], baseline=today, seeds=1),
        sw.recommend(today, machines, history, space={"MEMORY": ["1.5 * $(DETECTED_MEMORY)"]}),
        sw.rollout(today, proposal, machines, history),
    ]


@pytest.mark.parametrize(
    ("rows", "is_recorded", "standing", "words"),
    [
        (slice(None), True, "checked", "Checked"),
        (slice(2), True, "contradicted", "other machines"),
        (slice(None), False, "unchecked", "no start times"),
    ],
)
def test_every_study_of_the_real_run_has_one_standing(rows, is_recorded, standing, words):
    machines, history = stock_run()
    if not is_recorded:
        history = history.drop(columns=[name for name in history if name.startswith("recorded_")])
    for result in studies(trial_policy("stock"), trial_policy("overcommit"), machines[rows], history):
        assert result.standing == result.to_dict()["standing"] == standing
        assert result.to_dict()["cautions"] == result.cautions
        assert words in " ".join(repr(result).split())
        if standing == "contradicted":
            assert words in result.verdict.partition(". ")[0]
            assert any("2 machines that the inventory lacks" in caution for caution in result.cautions)


def test_a_comparison_backtests_as_the_backtest_does():
    today, (machines, history) = trial_policy("stock"), stock_run()
    alone = sw.backtest(today, machines, history, seed=3)
    for seeds in (2, 10):
        result = sw.compare(today, trial_policy("overcommit"), machines, history, seed=3, seeds=seeds)
        pd.testing.assert_frame_equal(result.backtest.table, alone.table)


def test_contradicted_figures_are_shown_and_decide_nothing():
    today, (machines, history) = trial_policy("stock"), stock_run()
    for name, wait in (("overcommit", "less"), ("default-4096", "more")):
        result = sw.compare(today, trial_policy(name), machines[:2], history)
        assert (result.figure("mean_wait_s")["change"], result.figure("mean_wait_s")["counts"]) == (wait, False)
        assert result.judgement == "cannot tell"
        assert "waits are" in result.verdict.partition("not counted")[2]
    space = {"MEMORY": ["1.5 * $(DETECTED_MEMORY)"]}
    assert sw.recommend(today, machines, history, space=space).config
    assert not sw.recommend(today, machines[:2], history, space=space).config


def test_a_figure_that_the_history_confirms_still_counts():
    """The same jobs, but each is recorded as having started ten hours later than it could have."""
    starts_s = sw.replay(policy(), POOL, CRAMPED).attempts.sort_values("job", key=lambda job: job.astype(int))
    late = CRAMPED.assign(recorded_start_s=starts_s["start_s"].to_numpy() + 36_000)
    result = sw.compare(policy(), policy(GAIN), POOL, late, seeds=3)
    assert (result.standing, result.judgement) == ("contradicted", "better")
    counted, _, shown = result.verdict.partition("not counted")
    assert "more work finishes" in counted and "shorter" not in counted and "shorter" in shown


def test_one_job_that_ran_and_cannot_start_is_a_contradiction():
    today, (machines, history) = trial_policy("stock"), stock_run()
    history = history.assign(cpus=history["cpus"].mask(history.index == history["runtime_s"].idxmin(), 17))
    result = sw.compare(today, today.updated(CLAIM_WORKLIFE=600), machines, history, seeds=2)
    assert result.standing == "contradicted"
    assert any("never starts 1 job that really ran" in caution for caution in result.cautions)


ASSUMED = [
    ("REMOTE_PRIO_FACTOR = 10", "REMOTE_PRIO_FACTOR"),
    ("use POLICY : Desktop", "Desktop"),
    ("use POLICY : Hold_If_Cpus_Exceeded", "CPU_EXCEEDED"),
    ("JOB_DEFAULT_REQUESTCPUS = 4", "JOB_DEFAULT_REQUESTCPUS"),
    ("MAX_JOBS_PER_OWNER = 3", "MAX_JOBS_PER_OWNER"),
    ("STARTD.RANK = 5", "RANK"),
    ("ALLOW_WRITE = nobody", "ALLOW_WRITE"),
    ("DAEMON_LIST = MASTER SCHEDD", "DAEMON_LIST"),
    ("RESERVED_MEMROY = 2048", "RESERVED_MEMROY"),
    ("START = TARGET.RequestMemroy < 100000", "RequestMemroy"),
    ("START = TARGET.IsSpecial =!= true", "IsSpecial"),
    ("STARTD_ATTRS = Open\nOpen = KeyboardIdle > 600\nSTART = Open", "KeyboardIdle"),
    ("MINE = Open\nSTARTD_ATTRS = $(MINE)\nOpen = ConsoleIdle > 600\nSTART = Open", "ConsoleIdle"),
    ("APPEND_REQUIREMENTS = TARGET.HasScratch", "HasScratch"),
    ("NEGOTIATOR_SLOT_CONSTRAINT = IsBlessed", "IsBlessed"),
    ("SYSTEM_PERIODIC_REMOVE = GpusUsage < 0.1", "GpusUsage"),
]


@pytest.mark.parametrize(("lines", "name"), ASSUMED, ids=[name for _, name in ASSUMED])
def test_a_line_that_is_only_assumed_blocks_the_judgement_unless_both_sides_have_it(lines, name):
    def compared(before, after):
        return sw.compare(policy(before), policy(after), POOL, CRAMPED, seeds=2)

    added, removed, by_itself = compared("", GAIN + lines), compared(lines, GAIN), compared("", lines)
    for result in (added, removed, by_itself):
        assert result.judgement == "cannot tell"
        assert name.lower() in result.verdict.lower() and name.lower() in " ".join(result.cautions).lower()
    assert "more work finishes" in added.verdict
    assert "touches none" not in by_itself.verdict
    assert compared(lines, GAIN + lines).judgement == "better"


@pytest.mark.parametrize(
    ("today", "lines"),
    [
        ("", "FACTOR = 1.5\nMEMORY = $(FACTOR) * $(DETECTED_MEMORY)"),
        ("", GAIN + "STARTD_DEBUG = D_FULLDEBUG"),
        ("", GAIN + "use POLICY : Hold_If_Memory_Exceeded"),
        ("", GAIN + "STARTD_ATTRS = IsOpen\nIsOpen = true\nSTART = IsOpen"),
        ("", GAIN + "SYSTEM_PERIODIC_HOLD = JobStatus == 2 && time() - EnteredCurrentStatus > 86400"),
        ("START = KeyboardIdle > 600\n", GAIN + "START = $(START) && RequestMemory < 9000"),
        ("PREEMPT = KeyboardIdle < 60\n", GAIN + "PREEMPT = $(PREEMPT) || MemoryUsage > Memory"),
    ],
)
def test_a_change_that_is_replayed_in_full_is_judged(today, lines):
    result = sw.compare(policy(today), policy(today + lines), POOL, CRAMPED, seeds=2)
    assert (result.judgement, result.cautions) == ("better", [])


@pytest.mark.parametrize(
    "lines",
    [
        "SUBMIT_REQUIREMENT_NAMES = a\nSUBMIT_REQUIREMENT_a = TARGET.IsBig =!= undefined",
        "JOB_TRANSFORM_NAMES = a\nJOB_TRANSFORM_a @=end\nREQUIREMENTS IsBig\nSET RequestMemory 9000\n@end",
    ],
)
def test_a_new_rule_of_the_schedd_is_judged_only_on_jobs_that_have_what_it_reads(lines):
    lacking = sw.compare(policy(), policy(GAIN + lines), POOL, CRAMPED, seeds=2)
    assert lacking.judgement == "cannot tell" and "IsBig" in lacking.verdict
    assert sw.compare(policy(), policy(GAIN + lines), POOL, CRAMPED.assign(IsBig=False), seeds=2).judgement == "better"


def test_short_waits_are_no_gain_where_nothing_finishes():
    result = sw.compare(policy(), policy(GAIN + "PREEMPT = true\nWANT_HOLD = true"), POOL, CRAMPED, seeds=2)
    assert (result.figure("mean_wait_s")["change"], result.judgement) == ("less", "worse")


def test_a_loss_stays_a_loss_beside_a_line_that_is_not_modelled():
    result = sw.compare(policy(), policy("RESERVED_MEMORY = 16384\nFLOCK_TO = a"), POOL, CRAMPED, seeds=2)
    assert result.judgement == "worse" and "FLOCK_TO" in result.verdict
    assert result.touched.set_index("knob")["reading"]["FLOCK_TO"] == "not modelled"


def test_a_transform_that_the_history_cannot_undo_is_not_harmless_to_remove():
    today = policy("JOB_TRANSFORM_NAMES = a\nJOB_TRANSFORM_a = SET RequestMemory 4096")
    result = sw.compare(today, policy(GAIN), POOL, CRAMPED, seeds=2)
    assert result.judgement == "cannot tell" and "cannot undo" in result.verdict


def test_new_machines_that_lack_what_start_reads_are_not_better():
    start = policy(START="HasScratch")
    today = sw.Scenario(start, POOL.assign(HasScratch=True), CRAMPED)
    larger = POOL.assign(ram_mib=65_536)
    assert sw.compare(today, sw.Scenario(start, larger.assign(HasScratch=True), CRAMPED), seeds=2).judgement == "better"
    result = sw.compare(today, sw.Scenario(start, larger, CRAMPED), seeds=2)
    assert result.judgement == "cannot tell" and "HasScratch" in result.verdict


@pytest.mark.parametrize(
    ("keyword", "text", "is_missing"),
    [
        ("execute", "CLAIM_WORKLIFE = 1200", True),
        ("execute", "", True),
        ("path", "# Configuration from machine: node\nDAEMON_LIST = MASTER STARTD", True),
        ("path", "# Configuration from machine: node\nDAEMON_LIST = MASTER STARTD SCHEDD", False),
        ("path", "CLAIM_WORKLIFE = 1200", False),
    ],
)
def test_a_missing_role_blocks_only_a_change_that_it_reads(tmp_path, keyword, text, is_missing):
    (file := tmp_path / "site.conf").write_text(text + "\n# End\n")
    today = sw.Policy.read(**{keyword: file}, release="25.7")
    killed = CRAMPED.assign(request_memory_mib=np.nan)
    result = sw.compare(today, today.updated(JOB_DEFAULT_REQUESTMEMORY=2048), POOL, killed, seeds=2)
    assert ("submit machines" in result.verdict) == is_missing
    assert any("--config submit=" in caution for caution in result.cautions) == is_missing
    overcommitted = today.updated(MEMORY="1.5 * $(DETECTED_MEMORY)")
    assert sw.compare(today, overcommitted, POOL, CRAMPED, seeds=2).judgement == "better"


def test_no_study_picks_or_passes_over_an_assumed_clause():
    start = "Memroy > 0"
    result = sw.recommend(policy(START="Memory > 20000"), POOL, CRAMPED, space={"START": [start]})
    assert not result.config and "Memroy" in result.verdict
    swept = sw.sweep(policy(), POOL, CRAMPED, START=["true", start], seeds=1)
    assert swept.table["assumed"].fillna("").tolist() == ["", "START"] and "Memroy" in swept.cautions[0]
    assert "Memroy" in sw.risk(policy(START=start), POOL, CRAMPED, baseline=policy()).verdict


class TestJobsThatNeverStart:
    def test_the_library_without_vms_is_worse_and_nothing_else(self):
        today, machines, history = (getattr(sw.samples, part)("library") for part in ("policy", "machines", "jobs"))
        result = sw.compare(today, today.updated(VM_MEMORY=0), machines, history, seeds=2)
        vm_jobs = history["vm_memory_mib"].count()
        assert result.verdict.startswith(f"The proposal is worse: {vm_jobs:,} of {len(history):,} jobs would never")
        assert result.figure("jobs_never_started")["difference"] == vm_jobs
        # The other jobs fare just as they would today if the VM jobs were gone.
        for figure in ("finished_core_hours", "mean_wait_s", "p95_wait_s"):
            assert result.figure(figure)["change"] == "no clear change"
        assert f"{vm_jobs:,} of" in sw.risk(today.updated(VM_MEMORY=0), machines, history).verdict

    @pytest.mark.parametrize("seed", range(4))
    def test_turning_jobs_away_is_never_a_gain_in_any_study(self, seed):
        random = np.random.default_rng(seed)
        requests = random.choice([1024, 4096, 8192, 16_384], 300)
        history = CRAMPED.assign(request_memory_mib=requests, peak_memory_mib=requests * random.uniform(0.2, 1.1, 300))
        start = f"RequestMemory < {random.choice([2000, 5000, 9000])}"
        result = sw.compare(policy(), policy(START=start), POOL, history, seeds=3)
        assert result.judgement == "worse"
        point = sw.sweep(policy(), POOL, history, START=[start], seeds=3).table.iloc[0]
        for row in result.table.itertuples():
            assert point[row.figure] == pytest.approx(row.proposal)
        assert not sw.recommend(policy(), POOL, history, space={"START": [start]}, limits=sw.Limits(1, 9, 9)).config

    def test_a_real_gain_beside_them_is_a_trade_off_that_names_them_first(self):
        history = CRAMPED.assign(cpus=[2] + [1] * 299)
        result = sw.compare(policy(), policy(GAIN + "START = RequestCpus < 2"), POOL, history, seeds=3)
        assert result.verdict.startswith("The proposal is a trade-off: 1 of 300 jobs would never start")
        assert "more work finishes" in result.verdict

    def test_among_other_jobs_they_are_found_too(self):
        other = CRAMPED.assign(job=[f"new{number}" for number in range(300)], cpus=[1, 99] * 150)
        result = sw.compare(sw.Scenario(policy(), POOL, CRAMPED), sw.Scenario(policy(), POOL, other), seeds=2)
        assert result.judgement == "worse" and "150 of 300 jobs would never start" in result.verdict

    def test_those_of_both_sides_are_a_caution(self):
        result = sw.compare(policy(), policy(GAIN), POOL, CRAMPED.assign(cpus=[99] + [1] * 299), seeds=2)
        assert result.judgement == "better" and "Changed or not, the pool never starts 1 job" in result.cautions[0]


def test_a_comparison_says_what_changed_in_the_machines_the_jobs_and_the_release():
    bought = pd.concat([POOL[["name", "cpus", "ram_mib"]].assign(count=1), machine(64, 262_144, count=3, name="big")])
    modest = CRAMPED.assign(request_memory_mib=[2048] * 150 + [4096] * 150)
    result = sw.compare(
        sw.Scenario(policy(release="24.0"), POOL, CRAMPED), sw.Scenario(policy(), bought, modest), seeds=2
    )
    assert result.other_changes == [
        "The pool goes from 2 machines with 32 cores and 64 GiB of RAM to "
        "4 machines with 208 cores and 800 GiB of RAM.",
        "Added: 3 machines of 64 cores and 262,144 MiB.",
        "Taken out: 1 machine of 16 cores and 32,768 MiB.",
        "The jobs are still 300 with 450 core-hours of work; `request_memory_mib` differs in 150 jobs.",
        "The mean request goes from 4,096 to 3,072 MiB.",
        "HTCondor goes from 24.0 to 25.7.",
    ]
    assert "Added: 3 machines" in " ".join(repr(result).split())


@pytest.mark.parametrize(
    ("lines", "attribute"),
    [
        ("JOB_TRANSFORM_NAMES = a\nJOB_TRANSFORM_a = SET OnExitRemove false", "OnExitRemove"),
        ("JOB_TRANSFORM_NAMES = a\nJOB_TRANSFORM_a = DEFAULT KeepClaimIdle 600", "KeepClaimIdle"),
        ("SUBMIT_ATTRS = NiceUser\nNiceUser = true", "NiceUser"),
        ("JOB_TRANSFORM_NAMES = a\nJOB_TRANSFORM_a = SET MaxJobRetirementTime 600", None),
        ('SUBMIT_ATTRS = JobDescription, Site\nJobDescription = "a"\nSite = "b"', None),
    ],
)
def test_an_attribute_that_htcondor_acts_on_and_a_replay_does_not_blocks_the_judgement(lines, attribute):
    result = sw.compare(policy(), policy(GAIN + lines), POOL, CRAMPED, seeds=2)
    assert result.judgement == ("cannot tell" if attribute else "better")
    assert (attribute or "better") in result.verdict
    assert sw.compare(policy(lines), policy(GAIN + lines), POOL, CRAMPED, seeds=2).judgement == "better"


@pytest.mark.parametrize(("today", "judgement"), [("", "better"), ('RANK = Owner == "ann"', "cannot tell")])
@pytest.mark.parametrize("knobs", [{}, {"SUBMIT_ATTRS": "JobMaxVacateTime", "JobMaxVacateTime": 0}])
def test_less_retirement_is_not_harmless_where_jobs_are_preempted(today, judgement, knobs):
    today = policy(today, MAXJOBRETIREMENTTIME=86_400)
    proposal = today.updated(**knobs or {"MAXJOBRETIREMENTTIME": 0}, MEMORY="1.5 * $(DETECTED_MEMORY)")
    assert sw.compare(today, proposal, POOL, CRAMPED, seeds=2).judgement == judgement


def test_a_knob_that_only_a_full_queue_would_feel_says_so():
    result = sw.compare(policy(), policy(GAIN), POOL, CRAMPED.assign(submit_s=CRAMPED["submit_s"] * 20), seeds=2)
    assert (result.judgement, result.touched["reading"][0]) == ("better", "can matter only for a full queue")
