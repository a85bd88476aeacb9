"""The replay with no fast path: every job is tried on every slot, and the tree-walker evaluates each expression.

It covers matching, ranks, leftovers, carving, claim reuse, the time that a start takes, machines that come and go, and
the cgroup limit under 25.7's defaults. Who gets the pool is in plain_negotiator.py. It draws on chance where the engine
does, so that the two can be compared attempt by attempt.
"""

import math
from collections import defaultdict
from types import SimpleNamespace

import numpy as np

import slotwise as sw
from plain_negotiator import PlainNegotiator

CYCLE_S, AD_DELAY_S, FRUITLESS_CYCLES = 60, 1, 20
CLAIM_DELAY_S, START_DELAY_S = 0.05, 0.1
IF_ABSENT = {"group": None, "priority": 0, "concurrency_limits": ""}
IF_ABSENT |= {"priority_factor": math.nan, "submitter_ceiling": math.nan, "submitter_priority": 0.5}


class PlainReplay:
    def __init__(self, policy, machines, jobs, seed):
        self.policy, self.now_s, self.attempts, self.claims = policy, jobs["submit_s"].min(), [], []
        jobs = jobs.assign(**{name: cell for name, cell in IF_ABSENT.items() if name not in jobs})
        jobs = jobs.assign(submitter=(jobs["group"].astype("str") + "." + jobs["user"]).fillna(jobs["user"]))
        self.negotiator = PlainNegotiator(self, jobs)
        self.unsubmitted = list(jobs.sort_values("submit_s", kind="stable").itertuples())
        self.places = {job.Index: place for place, job in enumerate(self.unsubmitted)}
        self.waiting, self.without_machine = defaultdict(list), []
        ram_mib = dict(zip(machines["name"], machines["ram_mib"], strict=True))
        slots = [
            SimpleNamespace(row=row, free=np.array([row.cpus, row.memory_mib]), ad_due_s=self.now_s, unseen=0)
            for row in sw.slots(policy, machines).itertuples()
        ]
        stays = machines.set_index("name").reindex(columns=["from_s", "until_s"])
        stays = stays.fillna({"from_s": -math.inf, "until_s": math.inf})
        self.moves_s = sorted({time_s for time_s in stays.to_numpy().flat if self.now_s < time_s < math.inf})
        for slot in slots:
            slot.from_s, slot.until_s = stays.loc[slot.row.machine]
            slot.fixed = {"SlotID": slot.row.slot, "TotalMemory": int(ram_mib[slot.row.machine]), "Rank": 0}
        random = np.random.default_rng(seed)
        self.first_cycle_s = self.now_s + random.random() * CYCLE_S
        self.chance = int(random.integers(2**63))
        self.slots = [slots[index] for index in random.permutation(len(slots))]
        self.cycle, self.next_cycle, self.fruitless_cycles = -1, None, 0

    def run(self):
        """Returns (job, machine, start_s, slot_memory_mib, outcome) for each attempt."""
        while self.unsubmitted or self.claims or self.moves_s or self.next_cycle is not None:
            submit_s = self.unsubmitted[0].submit_s if self.unsubmitted else math.inf
            ending = min(self.claims, key=lambda claim: (claim.end_s, claim.attempt), default=None)
            cycle_s = math.inf if self.next_cycle is None else self.first_cycle_s + self.next_cycle * CYCLE_S
            move_s = self.moves_s[0] if self.moves_s else math.inf
            self.now_s = min(submit_s, ending.end_s if ending else math.inf, move_s, cycle_s)
            if self.now_s == submit_s:
                if self.enqueue(self.unsubmitted.pop(0)):
                    self.wake()
            elif ending and self.now_s == ending.end_s:
                self.end(ending)
                self.wake()
            elif self.now_s == move_s:
                self.move()
                self.wake()
            else:
                self.run_cycle()
        return self.attempts

    def is_present(self, slot):
        return slot.from_s <= self.now_s < slot.until_s

    def enqueue(self, job):
        """Returns whether the job counts as waiting, which it does if an empty slot of today's pool would take it."""
        empty = (
            self.slot_ad(slot, (slot.row.cpus, slot.row.memory_mib)) for slot in self.slots if self.is_present(slot)
        )
        if not any(self.matches(job, ad) for ad in empty):
            self.without_machine.append(job)
            return False
        self.waiting[job.submitter].append(job)
        self.waiting[job.submitter].sort(key=lambda job: (-job.priority, self.places[job.Index]))
        return True

    def move(self):
        self.moves_s.pop(0)
        idle = [*self.without_machine, *(job for jobs in self.waiting.values() for job in jobs)]
        self.waiting, self.without_machine = defaultdict(list), []
        for job in idle:
            self.enqueue(job)

    def wake(self):
        self.fruitless_cycles = 0
        if self.next_cycle is None and any(self.waiting.values()):
            self.next_cycle = max(self.cycle + 1, math.ceil((self.now_s - self.first_cycle_s) / CYCLE_S))

    def run_cycle(self):
        self.cycle, self.next_cycle, before = self.next_cycle, None, len(self.attempts)
        if any(self.waiting.values()):
            matches = self.negotiator.negotiate()
            self.fruitless_cycles = 0 if len(self.attempts) > before else self.fruitless_cycles + 1
            has_news = any(self.now_s < slot.ad_due_s for slot in self.slots)
            if any(self.waiting.values()) and (has_news or (matches and self.fruitless_cycles < FRUITLESS_CYCLES)):
                self.next_cycle = self.cycle + 1

    def below(self, limit):
        self.chance = (self.chance * 6364136223846793005 + 1442695040888963407) % 2**64
        return (self.chance >> 33) % limit

    def slot_ad(self, slot, sizes, is_claimed=False):
        is_dynamic = {"DynamicSlot": True} if is_claimed and slot.row.kind == "partitionable" else {}
        return slot.fixed | {"Cpus": int(sizes[0]), "Memory": int(sizes[1])} | is_dynamic

    def job_ad(self, job):
        return {"RequestCpus": int(job.cpus), "RequestMemory": int(job.request_memory_mib), "Owner": job.user}

    def accepts(self, slot_ad, job_ad):
        fits = job_ad["RequestCpus"] <= slot_ad["Cpus"] and job_ad["RequestMemory"] <= slot_ad["Memory"]
        return fits and sw.evaluate(self.policy.expand("START"), slot_ad, job_ad) is True

    def matches(self, job, slot_ad):
        job_ad = self.job_ad(job)
        return self.accepts(slot_ad, job_ad) and sw.evaluate(job.requirements_expr, job_ad, slot_ad) is True

    def ranks(self, job, slot_ad):
        job_ad = self.job_ad(job)
        before, after = (self.policy.expand(f"NEGOTIATOR_{when}_JOB_RANK") for when in ("PRE", "POST"))
        own = float(sw.evaluate(job.rank_expr, job_ad, slot_ad))
        return np.float32(sw.evaluate(before, slot_ad, job_ad)), own, np.float32(sw.evaluate(after, slot_ad, job_ad))

    def first_job(self, name, limits, slot_ad):
        """The schedd's choice for a slot that was matched for these concurrency limits."""
        considers_limits = self.policy.expand("CLAIM_RECYCLING_CONSIDER_LIMITS") == "true"
        allowed = (job for job in self.waiting[name] if job.concurrency_limits == limits or not considers_limits)
        return next((job for job in allowed if self.matches(job, slot_ad)), None)

    def claim(self, job, slot):
        sizes, raw = slot.free.copy(), self.job_ad(job)
        if slot.row.kind == "partitionable":
            ad = self.slot_ad(slot, slot.free)
            edit = sw.evaluate(self.policy.expand("MODIFY_REQUEST_EXPR_REQUESTMEMORY"), raw, ad)
            edit_stands = self.accepts(ad, raw | {"RequestMemory": edit})
            sizes = np.array([job.cpus, edit if edit_stands else raw["RequestMemory"]])
            if not self.accepts(self.slot_ad(slot, sizes, is_claimed=True), raw):
                return False
        self.claims.append(
            SimpleNamespace(slot=slot, sizes=sizes, user=job.submitter, born_s=self.now_s + CLAIM_DELAY_S)
        )
        self.hold(self.claims[-1], 1)
        self.start(job, self.claims[-1])
        return True

    def hold(self, claim, sign):
        claim.slot.free -= sign * claim.sizes
        self.negotiator.account(claim.user, sign * self.negotiator.weight(self.slot_ad(claim.slot, claim.sizes)))

    def start(self, job, claim):
        self.waiting[job.submitter].remove(job)
        start_s = min(max(self.now_s, claim.born_s) + START_DELAY_S, claim.slot.until_s)
        claim.job, claim.attempt = job, len(self.attempts)
        claim.outcome, claim.end_s = "finished", start_s + job.runtime_s
        if job.peak_memory_mib > claim.sizes[1]:
            claim.outcome, claim.end_s = "killed", start_s + job.runtime_s / 2
        if claim.slot.until_s < claim.end_s:
            claim.outcome, claim.end_s = "evicted", claim.slot.until_s
        self.attempts.append((job.Index, claim.slot.row.machine, start_s, int(claim.sizes[1]), claim.outcome))

    def end(self, claim):
        slot, worklife_s = claim.slot, int(self.policy.expand("CLAIM_WORKLIFE"))
        if claim.outcome == "evicted":
            self.enqueue(claim.job)
        is_young = worklife_s < 0 or self.now_s - claim.born_s < worklife_s + 0.5
        is_reusable = claim.outcome == "finished" and is_young and self.is_present(slot)
        ad = self.slot_ad(slot, claim.sizes, is_claimed=True)
        if job := is_reusable and self.first_job(claim.user, claim.job.concurrency_limits, ad):
            self.start(job, claim)
            return
        if self.now_s >= slot.ad_due_s:
            slot.ad_due_s, slot.unseen = self.now_s + AD_DELAY_S, 0
        slot.unseen = slot.unseen + claim.sizes
        self.claims = [other for other in self.claims if other is not claim]
        self.hold(claim, -1)
