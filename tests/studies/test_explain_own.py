"""What a job's own commands do to its match and its fate. Values are from HTCondor's source, or worked by hand."""

import random

import pytest

import slotwise as sw
from tables import machine, policy

NODE = machine(8, 16384)
VM = "universe = vm\nvm_type = kvm\nvm_disk = guest.img:vda:w\n"
HYPERVISOR = "VM_TYPE = kvm\nVM_MEMORY = 6000\n"
NAT = "VM_NETWORKING = true\nVM_NETWORKING_TYPE = nat\n"


def explained(text, config="", release="25.7", machines=NODE):
    return sw.explain(policy(config, release), machines, text + "\nqueue")


def noted(result, *words):
    return any(all(word in note for word in words) for note in result.notes)


@pytest.mark.parametrize(
    ("text", "columns", "fits"),
    [
        ("gpus_minimum_memory = 80GB", {"gpus": 1, "GPUs_GlobalMemoryMb": 81920}, True),
        ("gpus_minimum_memory = 80GB", {"gpus": 1, "GPUs_GlobalMemoryMb": 81919}, False),
        ("gpus_maximum_capability = 8.0", {"gpus": 1, "GPUs_Capability": 8.6}, False),
        ('require_gpus = DeviceName == "A40"', {"gpus": 1, "GPUs_DeviceName": "A40"}, True),
        ("require_gpus = Capability > 7\ngpus_minimum_capability = 9", {"gpus": 1, "GPUs_Capability": 8.0}, True),
        ("gpus_minimum_runtime = 12.2", {"gpus": 1, "GPUs_MaxSupportedVersion": 12010}, False),
        ("gpus_minimum_memory = 1GB", {"gpus": 0}, False),
    ],
)
@pytest.mark.parametrize("release", ["24.0", "25.7"])
def test_demands_on_gpus_are_held_against_the_machines(text, columns, fits, release):
    result = explained(f"request_gpus = 1\n{text}", release=release, machines=machine(8, 16384, **columns))
    assert result.table["fits"].tolist() == [fits]


def test_a_demand_on_gpus_that_the_machines_cannot_settle_is_named():
    result = explained("request_gpus = 1\ngpus_minimum_memory = 80GB", machines=machine(8, 16384, gpus=1))
    assert result.table["fits"].all()
    assert noted(result, "Taken as true", "GPUs_GlobalMemoryMb")


@pytest.mark.parametrize(
    ("text", "config", "fault"),
    [
        ("vm_networking = true", HYPERVISOR, "VM_Networking"),
        ("vm_networking = true", HYPERVISOR + "VM_NETWORKING = true", "VM_Networking"),
        ("vm_networking = true", HYPERVISOR + NAT, None),
        ("vm_networking = true\nvm_networking_type = bridge", HYPERVISOR + NAT, "VM_Networking_Types"),
        ("vm_networking = false", HYPERVISOR, None),
        ("", HYPERVISOR + "VM_TYPE = xen", "VM_Type"),
    ],
)
def test_a_vm_needs_its_hypervisor_and_network(text, config, fault):
    result = explained(f"{VM}vm_memory = 2048\n{text}", config)
    assert result.fault is None if fault is None else fault in result.fault


@pytest.mark.parametrize("line", ["vm_memory", "request_memory"])
def test_either_size_of_a_vm_stands_for_the_other(line):
    result = explained(f"{VM}{line} = 3GB", HYPERVISOR)
    assert (result.ad["jobvmmemory"], result.table["slot_memory_mib"][0]) == ("3072", 3072)
    assert explained(f"{VM}{line} = 7GB", HYPERVISOR).nearest_request == {line: 6000}


def test_a_ladder_is_followed_to_its_end():
    rng = random.Random(3)
    for _ in range(6):
        first, step, most = rng.randrange(500, 2000), rng.randrange(20, 900), rng.randrange(9000, 30000)
        result = explained(
            f"request_memory = {first}\nretry_request_memory_increase = {step}\nretry_request_memory_max = {most}"
        )
        ladder = [*range(first + step, most, step), most]
        assert result.retry_requests_mib == ladder
        stranded = [f"The retry at {mib:,} MiB" for mib in ladder if mib > 16384][:1]
        assert [note.partition(" fits")[0] for note in result.notes if "fits nowhere" in note] == stranded


def test_a_release_rule_and_a_growing_request_make_a_ladder():
    text = "request_memory = 1000 * (1 + NumJobStarts)\nperiodic_release = HoldReasonCode == 34 && NumJobStarts < 4"
    outcome = explained(text).steps.set_index("step").loc["retry", "outcome"]
    assert outcome.endswith("2,000 MiB, then 3,000 MiB, then 4,000 MiB.")


def test_only_the_steps_that_can_run_count_as_lost():
    assert noted(explained("request_memory = 1G\nretry_request_memory = RequestMemory + 128"), "120 steps")
    assert not noted(explained("request_memory = 1G\nretry_request_memory = RequestMemory * 2"), "small steps")


def test_a_ladder_without_an_end_says_so():
    result = explained("request_memory = 1000\nretry_request_memory = RequestMemory + 100")
    assert "without an end" in result.steps.set_index("step").loc["retry", "outcome"]
    assert noted(result, "16,400 MiB fits nowhere")


@pytest.mark.parametrize(
    ("action", "rule", "code"),
    [
        ("remove", "JobStatus == 2 && MemoryUsage > RequestMemory", "can-be-undefined"),
        ("hold", "ResidentSetSize > RequestMemory", "wrong-units"),
        ("hold", "MemoryUsage < RequestMemory", "inverted-limit"),
        ("hold", "MemoryUsge > RequestMemory", "unknown-name"),
        ("hold", "MemoryUsage > Memory", "wrong-ad"),
        ("release", "HoldReasonCode == 34", "retry-never-ends"),
        ("release", "HoldReasonCode == 34 && NumJobStarts < 3", "retry-never-grows"),
        ("release", "HoldReasonCode == 12", None),
        ("remove", "JobStatus == 2 && (MemoryUsage ?: 0) > 0.9 * RequestMemory", None),
        ("remove", "time() - QDate > 86400", None),
    ],
)
def test_what_check_finds_in_a_sites_rule_is_found_in_a_jobs_own(action, rule, code):
    knob = f"SYSTEM_PERIODIC_{action.upper()}"
    of_the_site = {each.code for each in sw.check(policy(f"{knob} = {rule}"), NODE) if each.knob == knob}
    notes = explained(f"request_memory = 2000\nperiodic_{action} = {rule}").notes
    lead = f"periodic_{action} (submit text, line 2) ["
    own = {note.removeprefix(lead).partition("]")[0] for note in notes if note.startswith(lead)}
    assert own == of_the_site
    assert code in own if code else not own


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("request_memory = 3 / 2 * 2048", "integer-division"),
        ("request_memory = MemoryUsage * 2 ?: 2000", "dead-fallback"),
        ("requirements = MY.Memory > 4000", "wrong-ad"),
        ("periodic_remove = NumJobStarts < 3", "true from the start"),
        (
            "request_memory = 1G\nperiodic_hold = MemoryUsage > 900\nperiodic_release = HoldReasonCode == 3",
            "never-ends",
        ),
        ("request_memory = 1G\nretry_request_memory_increase = 128\nretry_request_memory_max = 4G", "steps-small"),
        ("request_disk = 4096", "4,096 KiB"),
        ("+DAGNodeRetry = 1\nrequest_memory = 1000 * (1 + NumJobStarts)", "starts over"),
        ("+DAGManJobId = 7\nrequest_memory = 1G\nretry_request_memory = 2G", "starts over"),
    ],
)
def test_other_faults_of_a_job(text, words):
    assert noted(explained(text), words)


def test_a_request_that_grows_with_a_dags_retries_is_sound():
    result = explained("+DAGNodeRetry = 1\nrequest_memory = int(2000 * (1 + 0.5 * DAGNodeRetry))")
    assert result.request_memory_mib == 3000
    assert not noted(result, "starts over")


@pytest.mark.parametrize(("release", "is_held"), [("8.8", True), ("9.0", True), ("10.0", False)])
def test_old_releases_hold_a_job_whose_own_rule_is_undefined(release, is_held):
    assert noted(explained("periodic_remove = MemoryUsage > 4000", release=release), "code 5") == is_held


def test_each_line_is_followed_passed_over_or_warned_of():
    lines = ["executable = run", "log = $(stem).log", "stem = a", "priority = 3", "periodic_relase = true"]
    lines += ["hold = true", "allowed_job_duration = 600", "gpus_minimum_memory = 1G", "retry_request_disk = 9G"]
    result = explained("\n".join(lines))
    assert list(result.passed_over) == ["executable", "log", "priority"]
    assert all(noted(result, "Passed over", name) for name in result.passed_over)
    assert result.steps.query("step == 'policy'")["knob"].tolist() == ["hold", "allowed_job_duration"]
    assert [warning.partition("unused. ")[2] for warning in result.warnings] == [
        "You may have meant periodic_release.",
        "It needs request_gpus.",
        "That command came with HTCondor 25.10.",
    ]


def test_a_sites_own_commands_and_rules_read_any_command():
    config = "EXTENDED_SUBMIT_COMMANDS @=end\nLongJob = true\n@end\n"
    config += "START = TARGET.LongJob =?= true && TARGET.JobLeaseDuration > 100"
    assert explained("LongJob = true\njob_lease_duration = 600", config).fault is None
    assert "JobLeaseDuration" in explained("LongJob = true\njob_lease_duration = 60", config).fault


def test_a_template_that_uses_itself_is_refused():
    with pytest.raises(sw.InputError, match="no template"):
        explained("use template : A", "SUBMIT_TEMPLATE_NAMES = A B\nSUBMIT_TEMPLATE_A = use template : A")


def test_disk_in_the_latest_releases():
    node = machine(8, 16384, disk_kib=2**20)
    result = explained("request_disk = 1MB\nretry_request_disk = 2MB, 1GB", release="25.14", machines=node)
    assert "2,048, then 1,048,576 KiB" in result.steps.set_index("step").loc["retry", "outcome"]
    assert "25.12.0" in result.ad["requirements"]
    assert "Disk" in explained("request_disk = 2GB", release="25.14", machines=node).fault
