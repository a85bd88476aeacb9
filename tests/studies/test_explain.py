"""A job's way through the queue to its slot and its limit."""

import json
import random

import pandas as pd
import pytest
from typer.testing import CliRunner

import slotwise as sw
from recorded import cases, machine_of
from slotwise.cli import app
from tables import jobs, machine, policy

POOL = pd.DataFrame({"name": ["small", "big"], "count": [3, 1], "cpus": [16, 8], "ram_mib": [8000, 64000]})
PAD = "JOB_TRANSFORM_NAMES = Pad\nJOB_TRANSFORM_Pad = EVALSET RequestMemory RequestMemory * 2\n"
STATIC = "use FEATURE : StaticSlots\n"
UNLIMITED = "CGROUP_MEMORY_LIMIT_POLICY = none\n"
ANALYZED = "( ( 1024 * ceiling(ifThenElse(JobVMMemory isnt undefined,JobVMMemory,9.765625000000000E-04)) ) >= 1 )"


def explained(text, config="", release="25.7", pool=POOL, **options):
    return sw.explain(policy(config, release), pool, text, **options)


def cells(column):
    return [None if pd.isna(cell) else cell for cell in column]


@pytest.mark.parametrize("case", cases("carving.jsonl"))
def test_the_first_job_of_each_recorded_carving(case):
    name, job = case["observed"]["final_slots"][0]["Name"].partition("@")[2], case["observed"]["jobs"][0]
    node, config = machine_of(case).assign(name=name), case["config"] + case["submit_config"]
    row = explained(case["steps"][0]["submit"], config, pool=node).table.iloc[0]
    assert cells(row[["slot_cpus", "slot_memory_mib"]]) == [job.get("slot_cpus"), job.get("slot_memory")]
    assert row["fits"] == bool(job.get("slot_memory"))


@pytest.mark.parametrize("seed", range(8))
def test_it_agrees_with_a_replay_on_the_slot_and_the_limit(seed):
    rng = random.Random(seed)
    limits = ["", UNLIMITED + "use POLICY : Hold_If_Memory_Exceeded\n", "SYSTEM_PERIODIC_REMOVE = MemoryUsage > 900\n"]
    config = rng.choice(["", STATIC, PAD]) + rng.choice(limits)
    site = policy(config, MODIFY_REQUEST_EXPR_REQUESTMEMORY=f"quantize(RequestMemory, {{{rng.randint(1, 5000)}}})")
    request, node = rng.randint(2, 4000), machine(2, 8000)
    row = sw.explain(site, node, f"request_memory = {request}").table.iloc[0]
    peaks = [row["memory_limit_mib"], row["memory_limit_mib"] + 1]
    attempts = sw.replay(site, node, jobs([request] * 2, peak_memory_mib=peaks, submit_s=[0, 10**5])).attempts
    assert list(attempts["slot_memory_mib"]) == [row["slot_memory_mib"]] * 2
    assert list(attempts["outcome"] == "finished") == [True, False]


def test_each_step_has_its_knob_file_and_line(tmp_path):
    config = tmp_path / "site.conf"
    config.write_text(
        f"JOB_DEFAULT_REQUESTMEMORY = 1500\n{PAD}APPEND_REQUIREMENTS = TotalCpus > 8\nSTART = true\n"
        "MODIFY_REQUEST_EXPR_REQUESTMEMORY = quantize(RequestMemory, {1024})\nCGROUP_MEMORY_LIMIT_POLICY = hard\n"
    )
    result = sw.explain(sw.Policy.read(config, "25.7"), POOL, "queue")
    placed = result.steps[result.steps["file"] == str(config)]
    assert list(zip(cells(placed["name"]), placed["step"], placed["knob"], placed["line"], strict=True)) == [
        (None, "default", "JOB_DEFAULT_REQUESTMEMORY", 1),
        (None, "requirements", "APPEND_REQUIREMENTS", 4),
        (None, "transform", "JOB_TRANSFORM_Pad", 3),
        ("small", "match", "START", 5),
        ("small", "slot", "MODIFY_REQUEST_EXPR_REQUESTMEMORY", 6),
        ("small", "limit", "CGROUP_MEMORY_LIMIT_POLICY", 7),
        ("big", "match", "APPEND_REQUIREMENTS", 4),
    ]
    assert (result.request_memory_mib, cells(result.table["slot_memory_mib"])) == (3000, [3072, None])


@pytest.mark.parametrize(
    ("text", "config", "fault", "nearest"),
    [
        ("request_memory = 70GB", "", "`64000 >= 71680`", {"request_memory": 64000}),
        ("request_memory = 70GB", STATIC, "`8000 >= 71680`", {"request_memory": 8000}),
        ("request_memory = 40GB", PAD, "`64000 >= 81920`", {"request_memory": 32000}),
        ("request_memory = 9000\nrequest_cpus = 12", "", "`8 >= 12`", {"request_memory": 8000}),
        ("request_cpus = 20", "", "TARGET.Cpus >= RequestCpus", {"request_cpus": 16}),
        ("request_memory = 70GB\nrequest_cpus = 20", "", "Memory", {"request_cpus": 16, "request_memory": 8000}),
        ("+RequestMemory = 70000", "", "`64000 >= 70000`", {"request_memory": 64000}),
        ("queue", "START = RequestMemory > 5000 && RequestMemory < 5009", "START (line 1)", {"request_memory": 5001}),
        ("request_memory = undefined", "", "WithinResourceLimits", {"request_memory": 1}),
        (
            "request_memory = 63000",
            "MUST_MODIFY_REQUEST_EXPRS = true\nMODIFY_REQUEST_EXPR_REQUESTMEMORY = quantize(RequestMemory, {6000})",
            "MUST_MODIFY_REQUEST_EXPRS (line 1)",
            {"request_memory": 60000},
        ),
        (
            "request_memory = 3000",
            "MODIFY_REQUEST_EXPR_REQUESTMEMORY = min({RequestMemory, 2048})",
            "Memory = 2,048 for a request of 3,000",
            {"request_memory": 2048},
        ),
        ("universe = vm\nvm_type = kvm\nvm_memory = 600", "VM_MEMORY = 512", "`512 >= 600`", {"vm_memory": 512}),
        ("request_gpus = 1", "", "TARGET.GPUs >= RequestGPUs", {}),
        ("request_memroy = 2048", "", "TARGET.memroy >= Requestmemroy", {}),
        ('requirements = Machine == "other"', "", "requirements (submit text, line 1)", {}),
        ("queue", "START = TARGET.IsBig =?= true", "`undefined =?= true`", {}),
        ("universe = local", "", "takes no slot", {}),
    ],
)
def test_a_job_that_fits_nowhere(text, config, fault, nearest):
    result = explained(text, config)
    assert not result.table["fits"].any()
    assert fault in result.fault
    assert result.nearest_request == nearest


def test_a_request_or_a_clause_may_read_the_machine():
    whole = explained("request_memory = TARGET.TotalMemory / 2", "MODIFY_REQUEST_EXPR_REQUESTMEMORY = RequestMemory")
    assert (whole.request_memory_mib, cells(whole.table["slot_memory_mib"])) == (None, [4000, 32000])
    pinned = explained('requirements = Machine == "small-2" && HasScratch')
    assert list(pinned.table["machines_that_fit"]) == [1, 0]
    assert "`HasScratch`" in pinned.notes[-1]


def test_of_two_slots_the_job_gets_the_one_that_the_negotiator_prefers():
    layout = (
        "SLOT_TYPE_1 = cpus=1, mem=6000\nSLOT_TYPE_2 = cpus=1, mem=2000\nNUM_SLOTS_TYPE_1 = 1\nNUM_SLOTS_TYPE_2 = 1"
    )
    sizes = [explained(f"request_memory = {mib}", layout).table["slot_memory_mib"][0] for mib in (2000, 2001)]
    assert sizes == [2000, 6000]


@pytest.mark.parametrize(
    ("text", "config", "release", "knob", "outcome"),
    [
        ("", "", "25.7", "CGROUP_MEMORY_LIMIT_POLICY", "Above 2,048 MiB it is killed and held."),
        ("", "", "10.0", "CGROUP_MEMORY_LIMIT_POLICY", "Nothing limits its memory."),
        ("retry_request_memory = 4G", "", "25.7", "CGROUP_MEMORY_LIMIT_POLICY", "stopped and retried"),
        ("", UNLIMITED + "use POLICY : Preempt_If_Memory_Exceeded", "25.7", "PREEMPT", "2,048 MiB it is evicted"),
        # 2,000,000 KiB is the last step of the schedd's rounding that reads below 2000 MiB.
        ("periodic_remove = MemoryUsage > RequestMemory", "", "25.7", "periodic_remove", "2,000 MiB it is removed"),
        (
            "",
            "SYSTEM_PERIODIC_HOLD_NAMES = a b\nSYSTEM_PERIODIC_HOLD_b = ResidentSetSize_RAW > 1024000",
            "25.7",
            "SYSTEM_PERIODIC_HOLD_b",
            "Above 1,000 MiB it is held.",
        ),
    ],
)
def test_the_strictest_limit_is_named(text, config, release, knob, outcome):
    last = explained(f"request_memory = 2000\n{text}", config, release).steps.iloc[-1]
    assert (last["step"], last["knob"]) == ("limit", knob)
    assert outcome in last["outcome"]


def test_a_retry_that_fits_nowhere_is_pointed_out():
    assert "retry at 65,536 MiB fits nowhere" in explained("request_memory = 1G, 8G, 64G").notes[-1]


def test_submit_requirements_judge_the_transformed_job():
    config = PAD + 'SUBMIT_REQUIREMENT_NAMES = Cap\nSUBMIT_REQUIREMENT_Cap = RequestMemory <= 4000 || Owner == "ann"\n'
    with pytest.raises(sw.InputError, match="line 4: the schedd refuses the job: SUBMIT_REQUIREMENT_Cap"):
        explained("request_memory = 2001", config)
    assert explained("request_memory = 2001", config, user="ann").request_memory_mib == 4002
    warned = explained("request_memory = 2001", config + "SUBMIT_REQUIREMENT_Cap_IS_WARNING = true")
    assert warned.warnings == ["SUBMIT_REQUIREMENT_Cap is not met."]


@pytest.mark.parametrize(("command", "expected"), [("EVALSET", 2), ("SET", 128)])
def test_a_transform_knows_no_units(command, expected):
    result = explained("queue", f"JOB_TRANSFORM_NAMES = a\nJOB_TRANSFORM_a = {command} RequestMemory 2GB")
    assert result.request_memory_mib == expected
    assert any(note.startswith("JOB_TRANSFORM_a skips") for note in result.notes)


@pytest.mark.parametrize("release", ["7.4.4", "7.6.3"])
def test_a_clause_that_an_old_analyzer_blamed_is_true_and_comes_from_condor_submit(release):
    pc = machine(4, 4 * 767, name="pc01.example.org", OpSys="WINNT61")
    text = 'Requirements = (OpSys == "WINNT61") && (Machine == "pc01.example.org")\nimage_size = 1\nqueue'
    result = explained(text, release=release, pool=pc, clause=ANALYZED)
    assert (result.request_memory_mib, result.table["slot_memory_mib"][0]) == (1, 767)
    for row in (result.clauses.iloc[0], explained(ANALYZED, release=release, pool=pc).clauses.iloc[0]):
        assert (row["reduces_to"], row["slots_matched"], row["slots"]) == ("true", 4, 4)
        assert row["origin"].startswith("condor_submit adds `RequestMemory * 1024 >= ImageSize`")
        assert row["origin"].endswith("ImageSize = 1.")


@pytest.mark.parametrize(
    ("clause", "matched", "origin"),
    [
        ("( TARGET.Memory >= 9000 )", 1, "adds `TARGET.Memory >= RequestMemory`. This is that clause with Request"),
        (
            "TARGET.Memory >= ifthenelse(MemoryUsage isnt undefined,MemoryUsage,1)",
            4,
            "`TARGET.Memory >= RequestMemory`",
        ),
        ("( ( 1024 * target.Memory ) >= 70000000 )", 0, "of release 7.6, though not of this one"),
        ("TotalCpus > 8", 3, "APPEND_REQUIREMENTS (line 1) adds"),
        (ANALYZED.replace(">= 1 ", ">= 5 "), 4, None),
        ("1024 * Health >= 1", None, None),
    ],
)
def test_other_pasted_clauses(clause, matched, origin):
    found = explained(clause, "APPEND_REQUIREMENTS = TotalCpus > 8\nSUBMIT_REQUEST_MISSING_UNITS = error").clauses
    assert cells(found["slots_matched"]) == [matched]
    assert origin in found["origin"][0] if origin else pd.isna(found["origin"][0])


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("TARGET.Memory >=", "ends too early"),
        ("1024 * Memory >=", "ends too early"),
        ("TARGET.Memory >= 1GB", "without a unit"),
        ("TARGET.Memory = 768", "write `==`"),
        ("Memory = 768", "write `==`"),
        ('(OpSys = "LINUX")', "write `==`"),
        ("Memory 768", "not a ClassAd expression"),
        (" ", "Give a clause such as"),
    ],
)
def test_a_mistyped_clause_is_not_taken_for_a_submit_file(typed, hint):
    with pytest.raises(sw.InputError, match=hint) as refusal:
        explained(typed, release="7.6.3")
    assert refusal.value._render_traceback_() == [f"InputError: {refusal.value}"]


@pytest.mark.parametrize(
    "text", ["requirements = Memory >= 768", "memory = 768\nrequest_memory = $(memory)", "# a > b\nrank = Memory"]
)
def test_a_submit_file_that_compares_is_no_clause(text):
    assert not explained(text).is_clause_only


def test_a_clause_is_set_beside_what_the_slots_have():
    pc = machine(4, 4 * 767, OpSys="WINNT61")
    found = explained('TARGET.Memory >= 768 && OpSys == "LINUX" && Memroy > 1', release="7.6.3", pool=pc).clauses
    assert list(found["slots_have"]) == ["`Memory = 767`", '`OpSys = "WINNT61"`', "no `Memroy` in the inputs"]
    sizes = pd.concat([machine(1, mib, name=f"n{mib}") for mib in (1000, 4000, 2000, 3000)])
    assert explained("Memory >= RequestMemory", pool=sizes).clauses["slots_have"][0] == "`Memory` from 1,000 to 4,000"


def test_condor_submit_is_not_credited_with_a_clause_that_it_did_not_add():
    def origin(text, release="25.7", **given):
        return explained(text, release=release, **given).clauses["origin"][0]

    assert pd.isna(origin("TARGET.Memory >= 768", "7.6.3")) and pd.isna(origin("768", "7.6.3"))
    assert origin("TARGET.Memory >= 768").endswith("The job's own Requirements could say the same.")
    assert pd.isna(origin("request_memory = 2000", clause="TARGET.Memory >= 768"))
    assert origin("request_memory = 768", clause="TARGET.Memory >= 768").endswith("RequestMemory = 768.")
    assert origin("requirements = Memory >= 768", clause="TARGET.Memory >= 768").startswith("It is the job's own")


def test_users_text_stays_text_in_both_views():
    result = explained('request_memory = 9000\nrequirements = Name != "<img src=x>[red]$a$"')
    assert "<img" not in result._repr_html_()
    assert "<img src=x>[red]$a$" in repr(result)
    assert "9,000 MiB starts on 1 of 4 machines" in repr(result)


def test_the_command(tmp_path):
    def run(*arguments):
        return CliRunner().invoke(app, ["explain", *map(str, arguments)])

    POOL.to_csv(tmp_path / "pool.csv", index=False)
    (tmp_path / "job.sub").write_text("request_memory = $(m)\nqueue m in 70GB, 2GiB\n")
    own = [tmp_path / "job.sub", "--machines", tmp_path / "pool.csv", "--release", "25.7"]
    result = json.loads(run(*own, "--json").stdout)
    assert (result["request_memory_mib"], result["nearest_request"]) == (71680, {"request_memory": 64000})
    refused = run(*own, "--job", 1)
    assert (refused.exit_code, "job.sub, line 1" in refused.stderr) == (2, True)
    pasted = run("--clause", "TARGET.Memory >= 5")
    assert ("synthetic" in pasted.stderr, "condor_submit adds" in pasted.stdout) == (True, True)


def test_an_empty_submit_file_is_refused(tmp_path):
    (tmp_path / "job.sub").write_text("\n")
    with pytest.raises(sw.InputError, match="the submit file is empty"):
        sw.explain(policy(), machine(4, 8192), tmp_path / "job.sub")
