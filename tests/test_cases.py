"""Five questions that admins put to the HTCondor mailing lists, answered by the general machinery."""

import pytest

import slotwise as sw
from slotwise.results import as_result
from slotwise.views.charts.machine_map import machine_panels
from tables import PARTITIONABLE, jobs, lines, machine, policy


class TestRequestMemory:
    """A job grows to 3000 MiB on 8 cores and 16 GiB, with no request, or with 1, 1000 or 3000."""

    NODE = machine(8, 16384)
    JOBS = jobs([None, 1, 1000, 3000], peak_memory_mib=3000)
    REPLY = "ifthenelse(MemoryUsage =!= UNDEFINED,MemoryUsage, 1)"

    @pytest.mark.parametrize("knobs", [{}, {"JOB_DEFAULT_REQUESTMEMORY": REPLY}], ids=["shipped", "reply"])
    def test_slots_in_7_8(self, knobs):
        attempts = sw.replay(policy(PARTITIONABLE, "7.8", **knobs), self.NODE, self.JOBS).attempts
        assert list(attempts["slot_memory_mib"]) == [512, 512, 1024, 3072]
        assert set(attempts["outcome"]) == {"finished"}

    def test_the_default_follows_rounded_usage_after_an_eviction_in_7_8(self):
        evicted = self.JOBS[:1].assign(evicted_after_s=1000)
        attempts = sw.replay(policy(PARTITIONABLE, "7.8"), self.NODE, evicted).attempts
        assert list(attempts["request_memory_mib"]) == [1, 3174]
        assert list(attempts["slot_memory_mib"]) == [512, 3584]

    def test_today_the_first_three_are_held(self):
        run = sw.replay(policy(), self.NODE, self.JOBS)
        assert list(run.attempts["slot_memory_mib"]) == [128, 128, 1024, 3072]
        assert list(run.attempts["outcome"]) == ["killed", "killed", "killed", "finished"]
        assert list(run.unfinished["reason"]) == ["killed at the memory limit, and held"] * 3

    @pytest.mark.parametrize(
        ("release", "request_mib", "clause", "slot_mib"),
        [
            ("7.8", 1, "Memory >= 3000", None),
            ("7.8", 2560, "TARGET.Memory >= 3000", None),
            ("7.8", 2561, "Memory >= 3000", 3072),
            ("7.8", 1, "TotalMemory >= 3000", 512),
            ("7.6", 2999, "Memory >= 3000", None),
            ("8.8", 1, "Cpus >= 2", None),
            ("8.8", 1, "Memory >= 3000 || NoSuchThing", 128),
            ("9.7.1", 1, "Memory >= 3000", None),
            ("9.8", 1, "Memory >= 3000", 128),
            ("25.7", 1, "Memory >= 3000", 128),
        ],
    )
    def test_before_9_8_the_carved_slot_must_meet_the_jobs_requirements(self, release, request_mib, clause, slot_mib):
        """From Resource::willingToRun and Starter::satisfies. A replay, explain and formula all agree."""
        site, text = policy(PARTITIONABLE, release), f"request_memory = {request_mib}\nrequirements = {clause}\nqueue"
        run = sw.replay(site, self.NODE, jobs([request_mib], requirements_expr=clause))
        explained = sw.explain(site, self.NODE, text)
        assert list(run.attempts["slot_memory_mib"]) == list(explained.table["slot_memory_mib"].dropna())
        assert list(run.attempts["slot_memory_mib"]) == ([slot_mib] if slot_mib else [])
        if "NoSuchThing" not in clause:
            assert sw.formula(site, "slot", text).on(self.NODE).at() == (slot_mib or sw.UNDEFINED)
        if not slot_mib:
            assert list(run.unfinished["reason"]) == ["matched, but the startd refuses its claim"]
            assert f"`{clause}` is false" in explained.fault


class TestOvercommit:
    """32 cores and 64364 MiB, with jobs that ask for 2.5 times what they use."""

    JOBS = jobs([5200] * 17 + [2100] * 4 + [5200] * 20, peak_memory_mib=2048)

    def replay(self, factor, quantization="RequestMemory"):
        site = policy(
            PARTITIONABLE,
            SLOT_TYPE_1="cpus=100%,mem=100%,auto",
            MEMORY=f"{factor} * quantize( 64364, 1000 )",
            MODIFY_REQUEST_EXPR_REQUESTMEMORY=quantization,
        )
        return sw.replay(site, machine(32, 64364), self.JOBS, window=(100, 3000))

    def test_memory_strands_11_cores_at_1_5(self):
        run = self.replay(1.5)
        assert run.attempts["slot_memory_mib"].sum() == 96_800
        assert lines(run, "cpus") == {"used": 21, "stranded memory": 11}
        assert lines(run, "memory") == {"used": 21 * 2048, "over_request": 96_800 - 21 * 2048, "fragment": 700}
        assert run.summary["peaks_above_ram_machine_hours"] == 0

    def test_all_cores_are_busy_at_2_6_and_the_peaks_pass_the_ram(self):
        run = self.replay(2.6)
        assert lines(run, "cpus") == {"used": 32}
        assert run.summary["peaks_above_ram_worst_mib"] == 32 * 2048 - 64364
        assert run.summary["peaks_above_ram_machine_hours"] == pytest.approx(2900 / 3600)
        assert run.summary["attempts_killed"] == 0

    def test_the_stock_step_fits_one_job_fewer(self):
        sizes = self.replay(1.5, "quantize(RequestMemory,{128})").attempts["slot_memory_mib"]
        assert sizes.value_counts().to_dict() == {5248: 17, 2176: 3}


@pytest.mark.parametrize(("release", "layout"), [("7.8", ""), ("25.7", ""), ("25.7", "use FEATURE : StaticSlots")])
class TestVmMemory:
    """PCs with 2 cores and 2048 MiB run VMs of 500 MiB."""

    PCS = machine(2, 2048, count=300)
    FIGURES = ("vms_that_fit", "vm_memory_left_mib", "host_memory_left_mib", "limited_by")

    def figures(self, site):
        return tuple(sw.vms(site, self.PCS, 500).iloc[0][list(self.FIGURES)])

    def test_vm_memory_is_one_budget(self, release, layout):
        formula = "(50 * $(DETECTED_MEMORY)) / (100 * $(DETECTED_CPUS))"
        assert self.figures(policy(layout, release, VMMEMORY=formula)) == (1, 12, 1548, "VM_MEMORY")

    def test_1024_fits_two(self, release, layout):
        assert self.figures(policy(layout, release, VMMEMORY=1024)) == (2, 24, 1048, "VM_MEMORY, cpus")

    def test_the_number_can_bind_first(self, release, layout):
        assert self.figures(policy(layout, release, VMMEMORY=1024, VMMAXNUMBER=1)) == (1, 524, 1548, "VM_MAX_NUMBER")

    def test_the_second_vm_waits_beside_a_free_core(self, release, layout):
        guests = jobs([None, None], vm_memory_mib=500)
        run = sw.replay(policy(layout, release, VM_MEMORY=512), machine(2, 2048), guests, window=(100, 3000))
        assert lines(run, "cpus") == {"used": 1, "stranded vm_memory": 1}

    def test_the_installers_words_mean_nothing_to_htcondor(self, release, layout):
        typed = policy(layout, release, VMMEMORY="(50 * RAM) / (100 * NUMBER_OF_PROCESSORS)")
        assert sw.formula(typed, "VMMEMORY").on(self.PCS).expr == 512
        assert self.figures(typed) == (1, 12, 1548, "VM_MEMORY")
        row = sw.vms(typed, self.PCS, 500).iloc[0]
        assert "runs no VM" in row["as_typed"]
        assert self.figures(policy(f"{layout}\n{row['line_to_use']}", release)) == (2, 24, 1048, "VM_MEMORY, cpus")
        for result in (sw.formula(typed, "VMMEMORY").on(self.PCS), as_result(sw.vms(typed, self.PCS, 500))):
            assert "runs no VM" in repr(result).partition("Notes")[0]
        with pytest.raises(sw.InputError, match=r"write \$\(DETECTED_MEMORY\)"):
            sw.slots(typed, self.PCS)


@pytest.mark.parametrize(
    ("release", "effect", "macro"),
    [("7.6", "10000", "CORES"), ("7.8", "the startd stops", "CORES"), ("8.2", "the startd stops", "CPUS")],
)
def test_the_installers_word_for_the_number_of_vms(release, effect, macro):
    (note,) = sw.formula(policy(release=release, VMMAXNUMBER="NUMBER_OF_PROCESSORS"), "VMMAXNUMBER").notes
    assert effect in note and f"`VM_MAX_NUMBER = $(DETECTED_{macro})`" in note


class TestImageSize:
    """2 cores and 2008 MiB. Three jobs are evicted at 1220.7, 1025.4 and 1220.7 MiB, and a later one at 459.0."""

    NODE = machine(2, 2008)
    JOBS = jobs([None] * 4, peak_memory_mib=[1220.7, 1025.4, 1220.7, 459.0], evicted_after_s=600)

    @pytest.mark.parametrize("release", ["6.7", "6.8"])
    def test_three_have_outgrown_every_slot_and_block_nobody(self, release):
        assert list(sw.slots(policy(release=release), self.NODE)["memory_mib"]) == [1004, 1004]
        run = sw.replay(policy(release=release), self.NODE, self.JOBS)
        assert list(run.unfinished["job"]) == [0, 1, 2]
        assert all("fits no slot" in reason and "ImageSize" in reason for reason in run.unfinished["reason"])
        assert list(run.attempts["outcome"][run.attempts["job"] == 3]) == ["evicted", "finished"]

    @pytest.mark.parametrize("release", ["7.4", "7.8"])
    def test_one_partitionable_slot_would_run_them(self, release):
        assert sw.replay(policy(PARTITIONABLE, release), self.NODE, self.JOBS).summary["jobs_finished"] == 4

    def test_must_modify_blocks_later_jobs_today(self):
        queue = jobs([2000, 459])
        finished = [
            sw.replay(policy(MUST_MODIFY_REQUEST_EXPRS=must), self.NODE, queue).summary["jobs_finished"]
            for must in (False, True)
        ]
        assert finished == [2, 0]


@pytest.mark.parametrize("release", ["7.4.4", "7.6.3"])
def test_the_jobvmmemory_job_matches_all_four_slots(release):
    pc = machine(4, 3068, OpSys="WINNT61").assign(name="pc01.example.org")
    requirements = '(OpSys == "WINNT61") && (Machine == "pc01.example.org")'
    run = sw.replay(policy(release=release), pc, jobs([None] * 4, requirements_expr=requirements, ImageSize=1))
    assert run.attempts[["request_memory_mib", "slot_memory_mib"]].to_numpy().tolist() == [[1, 767]] * 4
    assert run.attempts["start_s"].nunique() == 1


@pytest.mark.parametrize(
    ("layout", "blocks_mib"),
    [
        ("use FEATURE : StaticSlots", [768, 768, 768, 768]),
        ("", [256, 2816]),
        (f"{PARTITIONABLE}SLOT_TYPE_1 = 50%\nSLOT_TYPE_2 = 25%\nNUM_SLOTS_TYPE_2 = 2", [256, 768, 768, 1280]),
    ],
)
def test_the_map_draws_each_idle_static_slot(layout, blocks_mib):
    site = policy(layout, NEGOTIATOR_PRE_JOB_RANK="Memory")
    rows = machine_panels(sw.replay(site, machine(4, 3072), jobs([256])), 600)[0].rows
    assert (list(rows["mib"]), rows["cores"].sum(), rows["top"].max()) == (blocks_mib, 4, 1)


class TestTheShippedCases:
    """The figures of each case, from its own files."""

    def test_dividing_by_the_cores_makes_a_bigger_pc_worse_off(self):
        today, machines, _ = sw.samples.case("vm-memory")
        budget = sw.formula(today, "VM_MEMORY")
        assert [budget.on({"cpus": cpus, "ram_mib": 2048}).expr for cpus in (2, 4)] == [512, 256]
        assert sw.formula(today, "vm_budget").on(machines).at(HostReserve=1024) == 1024
        assert [each.code for each in sw.check(today, machines).of("error")] == ["vm-memory-per-core"]

    def test_the_slots_of_7_8_as_a_formula(self):
        today, machines, history = sw.samples.case("request-memory")
        slot = sw.formula(today, "slot").on(machines)
        assert [slot.at(RequestMemory=mib) for mib in (1, 1000, 3000, 3174)] == [512, 1024, 3072, 3584]
        assert sw.replay(today, machines, history).attempts["slot_memory_mib"].tolist() == [512, 512, 1024, 3072, 3584]

    def test_the_clause_is_true_and_from_condor_submit(self):
        today, machines, _ = sw.samples.case("job-vm-memory")
        clause = "( ( 1024 * ceiling(ifThenElse(JobVMMemory isnt undefined,JobVMMemory,9.765625000000000E-04)) ) >= 1 )"
        row = sw.explain(today, machines, clause).clauses.iloc[0]
        assert (row["reduces_to"], row["slots_matched"]) == ("true", 4)
        assert "RequestMemory * 1024 >= ImageSize" in row["origin"]

    def test_the_new_total_needs_a_restart_and_has_a_risk(self):
        today, machines, history = sw.samples.case("overcommit-restart")
        cure = today.updated(MEMORY="2.6 * quantize( 64364, 1000 )")
        assert [sw.formula(each, "MEMORY").on(machines).expr for each in (today, cure)] == [97_500, 169_000]
        listing = sw.replay(today, machines, history, window=(100, 3000)).attempts["slot_memory_mib"]
        assert listing.value_counts().to_dict() == {5200: 17, 2100: 4}
        assert sw.formula(cure, "stranded_cores").on(machines).at(RequestMemory=5200) == 0
        assert "needs-restart" in [each.code for each in sw.check(cure, machines, baseline=today)]
        assert sw.risk(cure, machines, history).table["worst_excess_mib"].max() == 65_536 - 64_364

    def test_three_jobs_outgrow_the_slots(self):
        today, machines, history = sw.samples.case("image-size")
        assert sw.replay(today, machines, history).unfinished["job"].tolist() == ["first", "second", "third"]
        assert "outgrows-every-slot" in [each.code for each in sw.check(today, machines, history).of("warning")]
