import math

import pytest
import sympy

import slotwise as sw
from tables import PARTITIONABLE, jobs, machine, policy

MODIFY = "MODIFY_REQUEST_EXPR_REQUESTMEMORY"
NODE = {"cpus": 8, "ram_mib": 16384}
REQUEST = sympy.Symbol("RequestMemory", integer=True, positive=True)


def modifying(text, release="25.7"):
    return sw.formula(policy(PARTITIONABLE, release, **{MODIFY: text}), MODIFY)


def test_the_stock_step():
    stock = sw.formula(policy(), MODIFY)
    assert stock.expr == 128 * sympy.ceiling(REQUEST / 128)
    assert (stock.worst_waste(), stock.mean_waste(), stock.mean_waste(256)) == (127, 63.5, 63.5)
    assert r"\lceil" in stock._repr_html_()


def test_hardware_is_symbols_until_it_is_filled_in():
    old = sw.formula(policy(PARTITIONABLE, "7.8"), MODIFY)
    assert {each.name for each in old.worst_waste().free_symbols} == {"TotalSlotMemory", "TotalSlotCpus"}
    assert (old.on(NODE).expr, old.on(NODE).worst_waste()) == (512 * sympy.ceiling(REQUEST / 512), 511)


def test_a_knob_under_an_if_needs_a_machine():
    memory = sw.formula(
        policy(
            "if $INT(LARGE)\nMEMORY = 2 * $(DETECTED_MEMORY)\nendif".replace(
                "if $", "LARGE = $(DETECTED_CPUS) > 4\nif $", 1
            )
        ),
        "MEMORY",
    )
    assert [memory.on({"cpus": cpus, "ram_mib": 1000}).expr for cpus in (2, 8)] == [1000, 2000]


@pytest.mark.parametrize(
    ("text", "worst"),
    [
        ("quantize(RequestMemory, {512, 1024, 4096})", 4095),
        ("max({RequestMemory, 3072})", 3071),
        ("RequestMemory + 100", 100),
        ("RequestMemory", 0),
        ("undefined", 0),
        ("ceiling(RequestMemory / 100.0) * 100", 99),
        ("RequestMemory * 1.1", math.inf),
    ],
)
def test_the_worst_waste(text, worst):
    assert modifying(text).worst_waste() == worst


def test_waste_up_to_a_size():
    ladder = modifying("quantize(RequestMemory, {2, 8})")
    assert (ladder.worst_waste(8), ladder.mean_waste(8)) == (5, (1 + 0 + 5 + 4 + 3 + 2 + 1 + 0) / 8)


@pytest.mark.parametrize(
    ("first", "second", "request_mib"),
    [
        ("quantize(RequestMemory, {128})", "(RequestMemory + 127) / 128 * 128", None),
        ("quantize(RequestMemory, {75})", "ceiling(RequestMemory / 75.0) * 75", None),
        ("quantize(quantize(RequestMemory, 256), 128)", "quantize(RequestMemory, {256})", None),
        ("RequestMemory * 1.0", "TARGET.RequestMemory", None),
        ("quantize(RequestMemory, {128})", "(RequestMemory / 128 + 1) * 128", 128),
        ("quantize(RequestMemory, {1024, 2048})", "quantize(RequestMemory, {1024})", 2049),
        ("RequestMemory", "RequestMemory + (RequestMemory > 70000000)", 70_000_001),
        # Equal as fractions, but 50 * 1.1 is above 55 as a double.
        ("ceiling(RequestMemory * 1.1)", "(RequestMemory * 11 + 9) / 10", 50),
        ("pow(RequestMemory, 1)", "min({RequestMemory, 9000})", 9001),
    ],
)
def test_same_as(first, second, request_mib):
    proof = modifying(first).same_as(modifying(second))
    assert (proof.verdict, proof.counterexample) == (
        ("refuted", {"RequestMemory": request_mib}) if request_mib else ("proved", None)
    )


def test_what_cannot_be_settled_is_unknown():
    assert modifying("pow(RequestMemory, 1)").same_as(modifying("RequestMemory")).verdict == "unknown"
    assert modifying("RequestMemory + 0").same_as(modifying("RequestMemory"), time_limit_s=0).verdict == "unknown"


def test_a_default_that_follows_usage_differs_once_there_is_some():
    default = "JOB_DEFAULT_REQUESTMEMORY"
    proof = sw.formula(policy(**{default: "MemoryUsage ?: 1"}), default).same_as(policy(**{default: "1"}))
    assert proof.counterexample == {"MemoryUsage": 2}


def test_a_real_result_was_ignored_before_24():
    assert modifying("RequestMemory * 1.5", "23.0").worst_waste() == 0


def test_the_two_claims_about_slots():
    assert modifying("quantize(RequestMemory, {100, 300})").never_below_request().verdict == "proved"
    assert modifying("min({RequestMemory, 4096})").never_below_request().counterexample == {"RequestMemory": 4097}
    assert modifying("quantize(RequestMemory, {100, 300})").never_falls().verdict == "proved"
    assert modifying("RequestMemory > 2000 ? RequestMemory : 4000").never_falls().counterexample == {
        "RequestMemory": 2000
    }


@pytest.mark.parametrize(
    "command",
    ["EVALSET RequestMemory quantize(RequestMemory, {250})", "SET RequestMemory quantize($(MY.RequestMemory), {250})"],
)
def test_the_chain_has_the_transforms_in_it(command):
    """As in report R11."""
    site = policy(JOB_TRANSFORM_NAMES="a", JOB_TRANSFORM_a=command)
    assert (
        sw.formula(site, "slot").at(RequestMemory=2010)
        == sw.formula(site, "slot", "request_memory = 2010").expr
        == 2304
    )
    assert sw.formula(site, "jobs_per_machine").on({"cpus": 64, "ram_mib": 64_000}).at(RequestMemory=2010) == 27


@pytest.mark.parametrize(
    "config", ["", "MUST_MODIFY_REQUEST_EXPRS = true", "NUM_SLOTS = 2", "use FEATURE : StaticSlots"]
)
@pytest.mark.parametrize(("request_mib", "cpus"), [(900, 1), (3100, 1), (2100, 3), (100, 1)])
def test_the_closed_forms_are_what_a_replay_gives(config, request_mib, cpus):
    site, node = policy(config, **{MODIFY: "quantize(RequestMemory, {1024})"}), machine(16, 15_700)
    started = sw.replay(site, node, jobs([request_mib] * 20, cpus=cpus), window=(0, 3000)).attempts
    values = {"RequestMemory": request_mib, "RequestCpus": cpus}
    assert sw.formula(site, "jobs_per_machine").on(node).at(**values) == len(started)
    assert sw.formula(site, "stranded_cores").on(node).at(**values) == (16 // cpus - len(started)) * cpus
    if len(started):
        assert sw.formula(site, "slot").on(node).at(**values) == started["slot_memory_mib"][0]


def test_the_factor_at_which_cores_bind():
    factor = sw.formula(policy(RESERVED_MEMORY=1000), "overcommit_factor").on({"cpus": 32, "ram_mib": 64_364})
    assert factor.at(RequestMemory=5200) == (32 * 5248 + 1000) / 64_364


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sw.formula(policy(), "MEMROY"), "meant MEMORY"),
        (lambda: sw.formula(policy(), "MEMORY").worst_waste(), "does not turn"),
        (lambda: modifying("max({RequestMemory, TotalSlotMemory / 8})").worst_waste(), "depends on TotalSlotMemory"),
    ],
)
def test_a_question_that_has_no_answer_is_refused(call, message):
    with pytest.raises(sw.InputError, match=message):
        call()


def test_a_knob_that_differs_between_classes_needs_a_named_machine():
    memory = sw.formula(policy().updated(where="node", MEMORY=30000), "MEMORY")
    assert [memory.on(NODE | {"name": name}).expr for name in ("node", "other")] == [30000, 16384]
    for unnamed in (memory, memory.on(NODE)):
        with pytest.raises(sw.InputError, match="not the same on all machines"):
            unnamed.at()


@pytest.mark.parametrize(
    ("condition", "command", "verdict"),
    [
        ('Owner != "root"', "SET RequestMemory 512", "refuted"),
        ("Small =?= true", "SET RequestMemory 512", "refuted"),
        ("RequestGPUs is undefined", "SET RequestMemory 512", "refuted"),
        ('Owner != "root"', "EVALSET RequestMemory quantize(RequestMemory, 250)", "proved"),
        ("Extra < 0", "EVALSET RequestMemory RequestMemory + Extra", "unknown"),
        ('userMap("Small", Owner) isnt undefined', "SET RequestMemory 512", "unknown"),
    ],
)
def test_a_claim_holds_for_every_owner_and_attribute_or_is_not_proved(condition, command, verdict):
    site = policy(f"JOB_TRANSFORM_NAMES = a\nJOB_TRANSFORM_a @=end\nREQUIREMENTS {condition}\n{command}\n@end")
    assert sw.formula(site, "slot").never_below_request().verdict == verdict


def test_a_count_that_depends_on_what_is_free_is_worked_out_job_by_job():
    count = sw.formula(policy(START="MY.Memory >= 10000 || DynamicSlot =?= true"), "jobs_per_machine").on(NODE)
    assert count.at(RequestMemory=2048) == 4  # At 16,384, 14,336, 12,288 and 10,240 MiB.
    with pytest.raises(sw.InputError, match="no closed form"):
        print(count.text)


@pytest.mark.parametrize(
    "attributes",
    [{"Arch": "aarch64"}, {"OpSys": "WINDOWS"}, {"FileSystemDomain": "example.org", "HasFileTransfer": True}],
)
def test_a_formula_is_for_jobs_that_suit_the_machine(attributes):
    node = {"cpus": 8, "ram_mib": 16384, **attributes}
    stock = sw.Policy(release="25.7")
    cut = stock.updated(MODIFY_REQUEST_EXPR_REQUESTMEMORY="min({RequestMemory, 512})")
    slot = sw.formula(stock, "slot").on(node)
    assert slot.at(RequestMemory=1000) == 1024
    assert sw.formula(stock, "jobs_per_machine").on(node).at(RequestMemory=4096) == 4
    assert slot.never_below_request().verdict == "proved"
    assert sw.formula(cut, "slot").on(node).never_below_request().verdict == "refuted"


def test_a_vm_gets_its_slot_only_within_the_budget():
    """A library PC has two slots of 1,024 MiB, and a budget of 512 for VMs."""
    today, pc = sw.samples.policy("library"), sw.samples.machines("library").iloc[0]
    fitting, large = (f"universe = vm\nvm_type = kvm\nvm_memory = {mib}\nqueue" for mib in (512, 600))
    assert sw.formula(today, "slot", fitting).on(pc).at() == 1024
    assert sw.formula(today, "slot", large).on(pc).at() is sw.UNDEFINED
    with pytest.raises(sw.InputError, match="Use vms"):
        sw.formula(today, "jobs_per_machine", fitting).on(pc).at()
