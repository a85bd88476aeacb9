"""Exercises whose answer is a policy. Each replays it, and gives a hint that names the mistake, or None."""

import re

from slotwise.errors import excerpt
from slotwise.figures import counted, rough_percent
from slotwise.inputs import samples
from slotwise.metrics.measures import KILLS, NEVER_STARTED, WORK
from slotwise.metrics.noise import LESS, MORE
from slotwise.metrics.verdict import SMALL_RISK, UNTOLD
from slotwise.rules.submit.memory import quantity
from slotwise.studies.check.check import check
from slotwise.studies.compare import compare
from slotwise.studies.replay import replay
from slotwise.studies.slots import slots
from slotwise.studies.vms import vms
from slotwise.workshop.own_site import with_lines
from slotwise.workshop.pools import DEFAULTS_NODE, OVERCOMMIT_NODE, PCS, STOCK, jobs_at_once, machine

_FIRST_ROUND_S = (0, 3000)


def default_request(answer: str) -> str | None:
    proposal = STOCK.updated(JOB_DEFAULT_REQUESTMEMORY=answer)
    is_fixed = "requestcpus" not in answer.lower()
    for cpus in (1, 4):
        jobs = jobs_at_once(8 // cpus, cpus=cpus, peak_memory_mib=1500 * cpus)
        run = replay(proposal, DEFAULTS_NODE, jobs, window=_FIRST_ROUND_S)
        request_mib = run.jobs["request_memory_mib"].iloc[0]
        if run.summary[KILLS]:
            fault = f"A {cpus}-core job gets {request_mib:,.0f} MiB and uses {1500 * cpus:,}, so it is killed."
            cure = "Give each core at least the 1500 MiB that it uses"
        elif len(run.attempts) < len(jobs):
            fault = f"A {cpus}-core job gets {request_mib:,.0f} MiB, so only {len(run.attempts)} of {len(jobs)} fit."
            cure = "The machine has 2048 MiB for each core, so give a core no more than that"
        else:
            continue
        return f"{fault} {'One number cannot suit both widths: multiply by RequestCpus' if is_fixed else cure}."
    return None


def overcommit(answer: str) -> str | None:
    proposal, ram_mib = STOCK.updated(MEMORY=answer), OVERCOMMIT_NODE["ram_mib"].item()
    jobs = jobs_at_once(40, request_memory_mib=5200, peak_memory_mib=2048)
    running = len(replay(proposal, OVERCOMMIT_NODE, jobs, window=_FIRST_ROUND_S).attempts)
    if running == ram_mib // 2048:
        return None
    advertised_mib = slots(proposal, OVERCOMMIT_NODE)["memory_mib"].sum()
    fact = f"The machine advertises {advertised_mib:,} MiB, so it starts {counted(running, 'job')}."
    if running * 2048 > ram_mib:
        return f"{fact} Together they use {running * 2048:,} MiB, and the RAM is {ram_mib:,}."
    if not running:
        return f"{fact} MEMORY is in MiB. It is not a factor or a number of jobs."
    if advertised_mib <= ram_mib:
        return f"{fact} That is no overcommit: MEMORY must cover what the jobs ask for, not what they use."
    if advertised_mib >= ram_mib // 2048 * 5200:
        return f"{fact} One more would fit if a slot had 5200 MiB, but the startd rounds that up to 5248."
    return f"{fact} The RAM would hold more. Count the jobs of 2048 MiB that it holds, and advertise a slot for each."


def vm_budget(answer: str) -> str | None:
    table = vms(STOCK.updated(VM_MEMORY=answer), PCS, 500)
    if "line_to_use" in table:
        return "HTCondor does not know the installer's words. Write $(DETECTED_MEMORY) and $(DETECTED_CPUS)."
    for pc, row in zip(PCS.itertuples(), table.itertuples(), strict=True):
        budget_mib = 500 * row.vms_that_fit + row.vm_memory_left_mib
        fact = f"The {pc.name} PC has {pc.cpus} cores and {pc.ram_mib} MiB, and its budget is {budget_mib:.0f} MiB."
        if row.vms_that_fit < pc.cpus:
            fault = f"That holds {counted(row.vms_that_fit, 'VM')}, not {pc.cpus}."
            cure = "The budget must hold 500 MiB for each core"
            if re.search(r"/[\s(]*\$\(DETECTED_CPUS", answer, re.IGNORECASE):
                cure = "VM_MEMORY is one budget for all of a PC's VMs, so do not divide it by the cores"
            elif budget_mib < 1000:
                cure = "VM_MEMORY is one budget for all of a PC's VMs, not the size of one VM"
        elif pc.ram_mib - budget_mib < 1024:
            fault = f"That leaves the host {max(0, pc.ram_mib - budget_mib):.0f} MiB."
            cure = "Take 1024 MiB off the RAM"
        else:
            continue
        is_fixed = "$" not in answer and budget_mib >= 1000
        return f"{fact} {fault} {'No fixed number suits all three: use $(DETECTED_MEMORY)' if is_fixed else cure}."
    return None


def retry_steps(answer: str) -> str | None:
    answer = re.sub(r"(?i)[\s,]*(retry_)?request_memory\s*=", ",", answer).strip(", ")
    if re.search(r"\d[KMGT]?B?\s+\d", answer, re.IGNORECASE):
        return "Put commas between the sizes."
    if number := re.search(r"\b\d{1,2},\d{3}\b", answer):
        return f"HTCondor reads {number[0]} as two sizes. Write each size with no comma in it."
    first, _, later = answer.partition(",")
    sizes_mib = [size.amount for size in map(quantity, answer.split(",")) if size]
    if sizes_mib != sorted(sizes_mib):
        return "Each retry must be larger than the size before it. Put the smallest first."
    if sizes_mib and 0 < sizes_mib[-1] < 100:
        return f"A bare number is in MiB. Write {sizes_mib[-1]}GB for gigabytes."
    if not quantity(first):
        return f"{excerpt(first)} is not a size. Write sizes such as 2048 or 2GB, with commas between them."
    peaks_mib = [900] * 18 + [3500] * 2
    jobs = jobs_at_once(20, request_memory_expr=first, retry_request_memory=later.strip() or None)
    run = replay(STOCK, machine(32, 2**18), jobs.assign(peak_memory_mib=peaks_mib))
    attempts = run.attempts
    if not run.jobs["starts"].all():
        return "No machine has that much memory. A bare number is in MiB."
    if held := len(jobs) - run.summary["jobs_finished"]:
        cure = "The last size must hold 3500 MiB" if later.strip() else "Add a retry that holds 3500 MiB"
        return f"{held} jobs are killed and stay held. {cure}."
    mean_mib = (attempts["slot_memory_mib"] * (attempts["end_s"] - attempts["start_s"])).sum() / (3600 * len(jobs))
    if mean_mib <= 1600:
        return None
    if sizes_mib[0] <= 896:
        cure = "The first request is below the 900 MiB that most jobs use, so every job is killed once"
    elif sizes_mib[0] > 1280:
        cure = "Most jobs use 900 MiB, so the first request is too large"
    elif attempts["attempt"].max() > 2:
        cure = "Each size below 3500 costs a large job one more failed run. Take fewer, larger steps"
    else:
        cure = "The large jobs use 3500 MiB, so the retry is larger than they need"
    return f"That takes {mean_mib:,.0f} MiB-hours a job, and the limit is 1,600. {cure}."


def capstone(answer: str) -> str | None:
    if "=" not in answer:
        return "Give whole config lines, each with its knob, as in `KNOB = value`."
    today, machines, jobs = samples.policy("overcommit"), samples.machines("overcommit"), samples.jobs("overcommit")
    if factor := re.search(r"(?im)^\s*MEMORY\s*=\s*(\d(\.\d*)?)\s*$", answer):
        return f"MEMORY is in MiB, and is not a factor. Write `MEMORY = {factor[1]} * $(DETECTED_MEMORY)`."
    proposal = with_lines(today, answer)
    if errors := check(proposal, machines, jobs).of("error"):
        return f"{errors[0].message} {errors[0].example} {errors[0].fix}"
    if not proposal.diff(today):
        return "That changes nothing: it is what the pool runs today."
    result = compare(today, proposal, machines, jobs)
    work, kills = result.figure(WORK), result.figure(KILLS)
    if result.figure(NEVER_STARTED)["change"] == MORE:
        return f"{result.figure(NEVER_STARTED)['difference']:,.0f} jobs no longer start. Every job must still run."
    if result.risk.high > SMALL_RISK:
        return f"Too bold: machines can be out of RAM for {rough_percent(result.risk.high)} of the time, not 1%."
    if kills["change"] == MORE:
        return (
            f"{kills['proposal']:,.0f} jobs outgrow their slots and are killed, against {kills['baseline']:,.0f} today."
        )
    if result.judgement == UNTOLD:
        return f"The gain would rest on something that a replay cannot show. {result.verdict}"
    if round(work["relative"], 2) >= 0.2 and work["change"] == MORE:  # As the verdict rounds it.
        return None
    if work["change"] == MORE:
        return f"{rough_percent(work['relative'])} more work finishes, and the exercise asks for 20%. Go further."
    fact = f"{rough_percent(-work['relative'])} less work" if work["change"] == LESS else "No more work"
    return f"{fact} finishes. Today's MEMORY is 1.5 times the RAM already. Which cause does the diagnosis put first?"
