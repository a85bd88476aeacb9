import pandas as pd
import pytest

import slotwise as sw
from recorded import SAMPLES
from sharing_traps import TRAPS
from slotwise.studies.check.finding import CODES
from tables import PARTITIONABLE, jobs, policy

POOL = pd.DataFrame({"name": ["small", "large"], "count": [3, 2], "cpus": [4, 32], "ram_mib": [7900, 64_364]})
DEFAULT, MODIFY = "JOB_DEFAULT_REQUESTMEMORY = ", "MODIFY_REQUEST_EXPR_REQUESTMEMORY = "
REMOVE = "SYSTEM_PERIODIC_REMOVE = JobStatus == 2 && ResidentSetSize_RAW =!= UNDEFINED && "
HOLD = "use POLICY : Hold_If_Memory_Exceeded\nMEMORY_EXCEEDED = "
TYPE = "NUM_SLOTS_TYPE_1 = 2\nSLOT_TYPE_1 = "
RELEASE = "SYSTEM_PERIODIC_RELEASE = HoldReasonCode == "


def transform(text):
    return f"JOB_TRANSFORM_NAMES = Site\nJOB_TRANSFORM_Site @=end\n{text}\n@end\n"


DOUBLING = transform("EVALSET First RequestMemory\nSET RequestMemory First * pow(2, NumHolds ?: 0)")
CAPPED = transform(
    "EVALSET First RequestMemory\nSET RequestMemory min({First * pow(2, min({NumHolds ?: 0, 9})), 16384})"
)

# A code, a faulty config whose last assignment is at fault, and its sound twin.
TWINS = [
    ("starts-nothing", "START = false && Memory > 0", 'START = Owner == "ann"'),
    ("unreadable", MODIFY + "quantize(RequestMemory, {128}", MODIFY + "quantize(RequestMemory, {128})"),
    ("unreadable", "VM_MEMORY = RAM / 2", "VM_MEMORY = $(DETECTED_MEMORY) / 2"),
    ("unreadable", "SYSTEM_PERIODIC_HOLD = MemoryUsage >", "SYSTEM_PERIODIC_HOLD = false"),
    ("wrong-machine", DEFAULT + "$(DETECTED_MEMORY) / $(DETECTED_CPUS)", DEFAULT + "1900 * RequestCpus"),
    ("wrong-machine", REMOVE + "RequestMemory > $(DETECTED_MEMORY)", REMOVE + "RequestMemory > 64000"),
    ("wrong-units", DEFAULT + "2", DEFAULT + "2GB"),
    ("wrong-units", DEFAULT + "2097152", DEFAULT + "2048"),
    ("wrong-units", DEFAULT + "ResidentSetSize ?: 1024", DEFAULT + "MemoryUsage ?: 1024"),
    ("wrong-units", "MEMORY = 64", "MEMORY = 7000"),
    ("wrong-units", "RESERVED_MEMORY = 2GB", "RESERVED_MEMORY = 2048"),
    ("wrong-units", "RESERVED_MEMORY = 2", "RESERVED_MEMORY = 100"),
    ("wrong-units", MODIFY + "quantize(RequestMemory, {1024 * 1024 * 512})", MODIFY + "quantize(RequestMemory, {512})"),
    (
        "wrong-units",
        REMOVE + "ResidentSetSize_RAW > RequestMemory",
        REMOVE + "ResidentSetSize_RAW > 1024 * RequestMemory",
    ),
    (
        "wrong-units",
        HOLD + "MemoryUsage =!= UNDEFINED && MemoryUsage > 1024 * Memory",
        HOLD + "MemoryUsage =!= UNDEFINED && MemoryUsage > 1.2 * Memory",
    ),
    ("unknown-name", "MEMORY = $(DETECTED_MEMROY) + 1000", "MEMORY = $(DETECTED_MEMORY) - 1000"),
    ("unknown-name", MODIFY + "quantize(RequestMemroy, {128})", MODIFY + "quantize(requestmemory, {128})"),
    ("unknown-name", MODIFY + "quantise(RequestMemory, {128})", MODIFY + "QUANTIZE(RequestMemory, 128)"),
    (
        "unknown-name",
        "STEP = 256\n" + MODIFY + "quantize(RequestMemory, {STEP})",
        "STEP = 256\n" + MODIFY + "quantize(RequestMemory, {$(STEP)})",
    ),
    ("unknown-name", MODIFY + "RequestMemory + Padding", MODIFY + "RequestMemory + (Padding ?: 0)"),
    ("unknown-name", "JOB_DEFAULT_REQUEST_MEMORY = 2048", "MY_DEFAULT = 2048"),
    ("wrong-ad", MODIFY + "quantize(TARGET.RequestMemory, {128})", MODIFY + "quantize(MY.RequestMemory, {128})"),
    ("wrong-ad", "START = MY.RequestMemory < 8000", "START = TARGET.RequestMemory < 8000"),
    (
        "wrong-ad",
        HOLD + "(MY.MemoryUsage > TARGET.Memory) =?= true",
        HOLD + "(TARGET.MemoryUsage > MY.Memory) =?= true",
    ),
    ("wrong-ad", REMOVE + "ResidentSetSize_RAW > 1024 * Memory", REMOVE + "ResidentSetSize_RAW > 2048 * RequestMemory"),
    ("can-be-undefined", DEFAULT + "MemoryUsage * 3 / 2", DEFAULT + "(MemoryUsage ?: 1024) * 3 / 2"),
    ("can-be-undefined", MODIFY + "max(RequestMemory, 1024)", MODIFY + "max({RequestMemory, 1024})"),
    ("can-be-undefined", MODIFY + "RequestMemory + 0 / (RequestMemory - 777)", MODIFY + "RequestMemory + 0 / 777"),
    (
        "dead-fallback",
        transform("EVALSET Whole TARGET.TotalMemory*95/100 ?: JobMemory"),
        transform("EVALSET Whole (TARGET.TotalMemory*95/100) ?: JobMemory"),
    ),
    ("integer-division", "MEMORY = $(DETECTED_MEMORY) * (9 / 10)", "MEMORY = $(DETECTED_MEMORY) * 9 / 10"),
    ("integer-division", MODIFY + "RequestMemory * (3 / 2)", MODIFY + "(RequestMemory / 512 + 1) * 512"),
    (
        "integer-division",
        HOLD + "(MemoryUsage / Memory > 1.1) =?= true",
        HOLD + "(real(MemoryUsage) / Memory > 1.1) =?= true",
    ),
    ("slot-below-request", MODIFY + "RequestMemory / 512 * 512", MODIFY + "(RequestMemory + 511) / 512 * 512"),
    (
        "slot-below-request",
        MODIFY + "min({RequestMemory, 32000})",
        MODIFY + "min({quantize(RequestMemory, 512), TARGET.Memory})",
    ),
    ("slot-shrinks", MODIFY + "RequestMemory > 2000 ? RequestMemory : 4000", MODIFY + "max({RequestMemory, 4000})"),
    (
        "stacked-quanta",
        transform("EVALSET RequestMemory quantize(RequestMemory, {250})"),
        transform("EVALSET RequestMemory quantize(RequestMemory, {256})"),
    ),
    (
        "request-overwritten",
        transform("EVALSET RequestMemory maxMemory ?: 2000"),
        transform("EVALSET RequestMemory max({RequestMemory, 2048})"),
    ),
    ("slot-type-arithmetic", TYPE + "cpus=2, memory=2*1024", TYPE + "cpus=2, memory=2048"),
    ("slot-type-arithmetic", TYPE + "cpus=2, memory=$(DETECTED_MEMORY)/2", TYPE + "cpus=2, memory=1/2"),
    ("layout-does-not-fit", TYPE + "cpus=2, memory=4000", TYPE + "cpus=2, memory=3900"),
    ("default-fits-nowhere", DEFAULT + "65536", DEFAULT + "16384"),
    ("default-fits-nowhere", "START = RequestMemory <= 1000\n" + DEFAULT + "2GB", "START = RequestMemory <= 1000"),
    ("default-fits-nowhere", DEFAULT + "undefined", DEFAULT + "2000 * RequestCpus"),
    ("memory-not-there", "MEMORY = quantize($(DETECTED_MEMORY), 2048)", "MEMORY = $(DETECTED_MEMORY) / 2048 * 2048"),
    ("memory-not-there", "MEMORY = 131072", "MEMORY = $(DETECTED_MEMORY) - 100"),
    ("memory-not-there", "VM_MEMORY = 8192", "VM_MEMORY = 4096"),
    ("overcommit", "OVER = $(DETECTED_MEMORY) * 1.25\nMEMORY = $INT(OVER)", "MEMORY = 0.95 * $(DETECTED_MEMORY)"),
    (
        "vm-memory-per-core",
        "VM_MEMORY = $(DETECTED_MEMORY) / 2 / $(DETECTED_CPUS)",
        "VM_MEMORY = 512 * $(DETECTED_CPUS)",
    ),
    ("inverted-limit", HOLD + "((MemoryUsage > Memory) =!= TRUE)", HOLD + "((MemoryUsage > Memory) =?= TRUE)"),
    (
        "inverted-limit",
        "MEMORY_EXCEEDED = ((MemoryUsage > Memory) =!= TRUE)",
        "WITHIN = MemoryUsage <= Memory\n" + HOLD + "(!($(WITHIN))) =?= true",
    ),
    (
        "rounded-usage",
        "SYSTEM_PERIODIC_HOLD = (MemoryUsage ?: 0) > RequestMemory",
        REMOVE + "MemoryUsage > RequestMemory",
    ),
    ("never-acts", "WANT_HOLD = (MemoryUsage ?: 0) > Memory", HOLD + "(MemoryUsage ?: 0) > Memory"),
    ("page-cache-counted", "CGROUP_IGNORE_CACHE_MEMORY = False", "CGROUP_IGNORE_CACHE_MEMORY = true"),
    ("retry-never-grows", RELEASE + "34 && NumJobStarts < 4", RELEASE + "12 && NumJobStarts < 4"),
    ("retry-never-ends", CAPPED + RELEASE + "34", CAPPED + RELEASE + "34 && NumHolds < 4"),
    (
        "retry-never-ends",
        "CGROUP_MEMORY_LIMIT_POLICY = none\nuse POLICY : Preempt_If_Memory_Exceeded",
        "CGROUP_MEMORY_LIMIT_POLICY = none\nuse POLICY : Hold_If_Memory_Exceeded",
    ),
    ("outgrows-every-slot", DOUBLING + RELEASE + "34 && NumHolds < 9", DOUBLING + RELEASE + "34 && NumHolds < 3"),
    ("out-of-range", "CGROUP_MEMORY_LIMIT_POLICY = Hard", "CGROUP_MEMORY_LIMIT_POLICY = hard"),
    ("unreadable", 'SYSTEM_PERIODIC_REMOVE = "JobStatus == 5"', "SYSTEM_PERIODIC_REMOVE = JobStatus == 5"),
    ("not-in-release", "STARTD_ATTRS += Rack", "STARTD_ATTRS = $(STARTD_ATTRS) Rack"),
    ("slot-type-separators", TYPE + "cpus=2 disk=50%, mem=50%", TYPE + "cpus = 2, disk = 1 / 2, mem = 2 GB"),
    ("slot-type-separators", TYPE + "cpus=50% mem=50%, disk=50%", TYPE + "cpus=50% mem=50% disk=50%"),
    ("wrong-role", "STARTD." + DEFAULT + "2048", "SUBMIT." + DEFAULT + "2048"),
    ("installer-name", "VMMEMORY = 1024", "VM_MEMORY = 1024"),
    ("not-modelled", "FLOCK_TO = physics", "FLOCK_TO ="),
]


def codes(findings):
    return {each.code for each in findings if each.severity != "note"}


@pytest.mark.parametrize(
    ("code", "faulty", "sound"), TWINS, ids=[f"{twin[0]}-{place}" for place, twin in enumerate(TWINS)]
)
def test_a_fault_is_found_and_its_twin_is_sound(code, faulty, sound):
    found = [each for each in sw.check(policy(faulty), POOL) if each.code == code]
    assert found, sw.check(policy(faulty), POOL)
    last_line = (
        len(faulty.partition("@=end")[0].splitlines()) if faulty.endswith("@end\n") else len(faulty.splitlines())
    )
    assert found[0].line == last_line
    assert found[0].example and found[0].fix
    assert (found[0].severity == "note") == (CODES[code][0] == "note")
    twin = sw.check(policy(sound), POOL)
    assert not codes(twin) and code not in [each.code for each in twin], twin


WITH_OPTIONS = [
    ("default-too-small", {"jobs": jobs([None], peak_memory_mib=900)}, {"jobs": jobs([None], peak_memory_mib=90)}),
    ("wrong-units", {"jobs": jobs([8], peak_memory_mib=6000)}, {"jobs": jobs([8192], peak_memory_mib=6000)}),
    (
        "retry-steps-small",
        {"jobs": jobs([1024], retry_request_memory_increase="128", retry_request_memory_max="4096")},
        {"jobs": jobs([1024], retry_request_memory="4GB")},
    ),
    ("needs-restart", {"baseline": policy(RESERVED_MEMORY=2048)}, {"baseline": policy(CLAIM_WORKLIFE=0)}),
]


@pytest.mark.parametrize(("code", "faulty", "sound"), WITH_OPTIONS, ids=[each[0] for each in WITH_OPTIONS])
def test_what_needs_the_jobs_or_a_baseline(code, faulty, sound):
    assert codes(sw.check(policy(), POOL, **faulty)) == {code}
    assert not codes(sw.check(policy(), POOL, **sound))


def test_an_upgrade_changes_only_the_defaults_that_are_in_use():
    found = sw.check(policy(release="25.0"), POOL, upgrade_to="25.7").of("warning")
    assert [(each.code, each.knob) for each in found] == [("upgrade-changes-default", "JOB_DEFAULT_REQUESTMEMORY")]
    assert not codes(sw.check(policy(DEFAULT + "2048", "25.0"), POOL, upgrade_to="25.7"))


def test_every_code_has_its_twins():
    tested = {each[0] for each in [*TWINS, *WITH_OPTIONS, *TRAPS]}
    assert tested | {"upgrade-changes-default", "upgrade-changes-behaviour"} == set(CODES)


def test_a_knob_in_the_wrong_roles_config(tmp_path):
    (file := tmp_path / "site.conf").write_text("\n" + DEFAULT + "2048")
    (found,) = sw.check(sw.Policy.read(execute=file, release="25.7"), POOL)
    assert (found.code, found.knob, found.file, found.line) == ("wrong-role", "JOB_DEFAULT_REQUESTMEMORY", str(file), 2)
    assert not sw.check(sw.Policy.read(submit=file, release="25.7"), POOL)


@pytest.mark.parametrize(
    ("submit", "execute", "severity", "fix"),
    [
        ("CLAIM_WORKLIFE = $(SHORT)\nSHORT = 60", "", "error", "Move it"),
        ("START = FALSE", "", "note", "Leave it"),
        (
            "NUM_SLOTS = 1000\nSLOT_TYPE_0_PARTITIONABLE = false",
            "SLOT_TYPE_0_PARTITIONABLE = false",
            "note",
            "Leave it",
        ),
        ("MEMORY = 2048", "", "note", "Leave it"),
        ("CLAIM_WORKLIFE = 60", "CLAIM_WORKLIFE = 600", "warning", "Take it out"),
    ],
)
def test_a_line_is_moved_to_its_role_only_if_that_does_no_harm(tmp_path, submit, execute, severity, fix):
    for role, text in {"submit": submit, "execute": execute}.items():
        (tmp_path / role).write_text(text + "\n# End")
    today = sw.Policy.read(submit=tmp_path / "submit", execute=tmp_path / "execute", release="25.7")
    (found,) = sw.check(today, POOL, jobs([4096]))
    assert (found.code, found.severity) == ("wrong-role", severity) and found.fix.startswith(fix)


@pytest.mark.parametrize(
    ("config", "options", "code", "words", "other_config"),
    [
        ("MEMROY = 2GB", {}, "unknown-name", "will not do", "MEMROY = 7000"),
        (MODIFY + "RequestMemroy / 2", {}, "unknown-name", "will not do", MODIFY + "RequestMemroy * 2"),
        ("MEMORY = 1000", {"jobs": jobs([None], peak_memory_mib=2000)}, "default-too-small", "No default", ""),
    ],
)
def test_a_fix_that_would_bring_a_new_error_is_not_offered_as_it_is(config, options, code, words, other_config):
    def fix(text):
        return next(each.fix for each in sw.check(policy(text), POOL, **options) if each.code == code)

    assert words in fix(config) and words not in fix(other_config)


@pytest.mark.parametrize(
    ("release", "config", "code"),
    [
        ("25.0", TYPE + "cpus=1,memory=2G", "wrong-units"),
        ("23.0", MODIFY + "RequestMemory * 1.5", "can-be-undefined"),
        ("8.2", TYPE + "cpus=2,memory=4000", "layout-does-not-fit"),
        ("7.4", "PREEMPT = ImageSize > 9000000", "outgrows-every-slot"),
    ],
)
def test_what_is_a_fault_in_an_older_release(release, config, code):
    assert code in codes(sw.check(policy(config, release), POOL))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("JobStatus == 2 && MemoryUsage > RequestMemory", {"can-be-undefined"}),
        ("(ProportionalSetSizeKb_RAW * 0.001024 > RequestMemory) =?= true", {"wrong-units"}),
        ("(RequestMemory > ProportionalSetSizeKb / 1024.0) =?= true", {"inverted-limit"}),
        ("ResidentSetSize > JobMemoryLimit", {"rounded-usage"}),
    ],
    ids=["R08", "R09-units", "R09-direction", "R25"],
)
def test_the_reported_limits(expression, expected):
    assert codes(sw.check(policy(SYSTEM_PERIODIC_REMOVE=expression), POOL)) == expected


@pytest.mark.parametrize(
    "release", ["6.7", "6.8", "7.4", "7.6", "7.8", "8.2", "8.8", "9.0", "10.0", "23.0", "24.0", "25.0", "25.7"]
)
def test_stock_configs_are_sound(release):
    assert not codes(sw.check(policy(release=release), POOL))
    assert (release < "7" and release[1] == ".") or not codes(sw.check(policy(PARTITIONABLE, release), POOL))


def test_a_real_dump_has_only_its_overcommit():
    found = sw.check(sw.Policy.read(SAMPLES / "condor_config_val_dump.txt", release="25.7"), POOL[1:])
    assert [(each.code, each.severity) for each in found] == [("overcommit", "warning")]


def test_a_default_that_reads_the_detected_memory_is_no_syntax_error():
    """condor_submit 25.7.2, on a host with 24105 MiB and 2 cores, queues `RequestMemory = 24105 / 2 * RequestCpus`."""
    proposal = policy(DEFAULT + "$(DETECTED_MEMORY) / $(DETECTED_CPUS) * RequestCpus")
    [found] = sw.check(proposal, POOL)
    assert "on the submit machine, so it gets that machine's RAM" in found.message
    with pytest.raises(sw.InputError, match="on the submit machine"):
        sw.explain(proposal, POOL, "queue")
