"""The negotiator and its accountant for the plain replay. All is counted afresh from the claims and the queue."""

import math
from types import SimpleNamespace

import numpy as np

import slotwise as sw
from plain_groups import is_on, read_groups

HALF_LIFE_S = 86400


def limits_of(job):
    items = (item.partition(":") for item in job.concurrency_limits.split(",") if item)
    return {name: float(count or 1) for name, _, count in items}


class PlainNegotiator:
    def __init__(self, replay, jobs):
        self.replay, self.policy, self.groups = replay, replay.policy, read_groups(replay.policy)
        self.root, self.users = self.groups[0], {}
        self.considers_preemption = is_on(self.policy, "NEGOTIATOR_CONSIDER_PREEMPTION")
        for job in jobs.drop_duplicates("submitter").itertuples():
            group = self.root.find(job.submitter.lower().split(".")[:-1])
            factor = self.number(f"GROUP_PRIO_FACTOR_{group.name}", "DEFAULT_PRIO_FACTOR")
            self.users[job.submitter] = SimpleNamespace(
                name=job.submitter,
                group=group,
                factor=factor if math.isnan(job.priority_factor) else job.priority_factor,
                ceiling=math.inf if math.isnan(job.submitter_ceiling) else job.submitter_ceiling,
                priority=np.fmax(job.submitter_priority, 0.5),
                usage=0,
                at_s=replay.now_s,
            )

    def number(self, *knobs):
        return float(next(filter(None, map(self.policy.expand, knobs))))

    def weight(self, slot_ad):
        return sw.evaluate(self.policy.expand("SLOT_WEIGHT"), slot_ad)

    def demand(self, job):
        if own := self.policy.expand("SCHEDD_SLOT_WEIGHT"):
            return int(sw.evaluate(own, self.replay.job_ad(job)))
        return int(self.weight({"Cpus": int(job.cpus), "Memory": int(job.request_memory_mib)}))

    def account(self, name, weight):
        user, now_s = self.users[name], self.replay.now_s
        kept = 0.5 ** ((now_s - user.at_s) / HALF_LIFE_S)
        user.priority, user.at_s = max(0.5, kept * user.priority + (1 - kept) * user.usage), now_s
        user.usage += weight

    def is_schedd_full(self):
        most = self.policy.expand("MAX_JOBS_RUNNING")
        return most.isdigit() and len(self.replay.claims) >= int(most)

    def is_at_limit(self, job):
        for name, count in limits_of(job).items():
            of_set = [f"CONCURRENCY_LIMIT_DEFAULT_{name.split('.')[0]}"] if "." in name else []
            in_use = sum(limits_of(claim.job).get(name, 0) for claim in self.replay.claims)
            if in_use + count > self.number(f"{name}_LIMIT", *of_set, "CONCURRENCY_LIMIT_DEFAULT"):
                return True
        return self.is_schedd_full()

    def negotiate(self):
        """Returns the number of matches."""
        replay, self.opened = self.replay, []
        present = filter(replay.is_present, replay.slots)
        shown = [(slot, np.maximum(slot.free - slot.unseen * (replay.now_s < slot.ad_due_s), 0)) for slot in present]
        ads = [(slot, replay.slot_ad(slot, sizes)) for slot, sizes in shown]
        self.offers = [(slot, ad) for slot, ad in ads if ad["Cpus"] and ad["Memory"]]
        if not self.offers:
            return 0
        weights = [self.weight(ad) for slot, ad in ads if ad["Cpus"] or slot.row.kind == "partitionable"]
        weights += [self.weight(replay.slot_ad(claim.slot, claim.sizes)) for claim in replay.claims]
        self.pool_weight, self.least_weight, offer_count = sum(weights), min(weights), len(self.offers)
        submitters = self.submitters()
        for group in self.groups:
            members = [user for user in self.users.values() if user.group is group]
            group.charged = sum(user.usage for user in members)
            group.requested = group.charged + sum(self.demand(job) for user in members for job in user.idle)
            group.submitters = [
                user for user in submitters if user.group is group or (group is self.root and user.group.autoregroups)
            ]
        if len(self.groups) > 1:
            self.serve_groups()
        else:
            self.spin_pie(self.root, self.pool_weight, math.inf)
        self.hand_out_leftovers()
        return offer_count - len(self.offers)

    def submitters(self):
        waiting, running = [], []
        for name, user in self.users.items():
            user.idle = list(self.replay.waiting[name])
            if user.idle or user.usage:
                self.account(name, 0)
                user.charged, user.effective = user.usage, user.priority * user.factor
            if user.idle:
                waiting.append(user)
                other = self.replay.below(len(waiting))
                waiting[-1], waiting[other] = waiting[other], user
            elif user.usage and self.considers_preemption:
                running.insert(0, user)
        return sorted(waiting, key=lambda user: user.effective) + running

    def sort_key(self, group):
        ad = {"AccountingGroup": group.name, "GroupQuota": float(group.quota)}
        ad |= {"GroupResourcesInUse": float(group.charged), "GroupResourcesAllocated": float(group.allocated)}
        return group is self.root and group.autoregroups, sw.evaluate(self.policy.expand("GROUP_SORT_EXPR"), ad)

    def serve_groups(self):
        self.root.assign_quotas(self.pool_weight, is_on(self.policy, "NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION"))
        has_surplus = any(group.accepts_surplus for group in self.groups)
        for _ in range(int(self.number("GROUP_QUOTA_MAX_ALLOCATION_ROUNDS"))):
            self.root.fair_share()
            if self.root.autoregroups:
                self.root.quota = self.root.allocated = self.pool_weight
            before = {group: group.charged for group in self.groups}
            most = max(0, *((each.allocated if has_surplus else each.quota) - before[each] for each in self.groups))
            order, step = sorted(self.groups, key=self.sort_key), None
            while step is None or step < most:
                step = min((step or 0) + self.number("GROUP_QUOTA_ROUND_ROBIN_RATE"), most)
                for group in order:
                    if group.allocated > 0 and (self.considers_preemption or before[group] < group.allocated):
                        self.serve(group, before[group], step / most if most else 0)
            for group in self.groups:
                is_filled = group.charged >= group.allocated
                group.requested = group.requested + group.allocated if is_filled else group.charged
            used = sum(min(group.charged, group.allocated) for group in self.groups)
            if used >= sum(group.allocated for group in self.groups):
                break

    def serve(self, group, usage, progress):
        target = max(group.allocated, group.quota)
        quota = min(usage + max(target - usage, 0) * progress, target)
        if is_on(self.policy, "NEGOTIATOR_STRICT_ENFORCE_QUOTA", True):
            quota = min(quota - usage, group.room()) + usage
        is_open_to_all = group is self.root and group.autoregroups
        self.spin_pie(group, min(self.pool_weight, int(quota)), math.inf if is_open_to_all else int(quota))

    def spin_pie(self, group, pie, quota):
        is_first = True
        while group.submitters and self.offers and (group.charged < quota or (is_first and self.considers_preemption)):
            submitters, room = list(group.submitters), max(quota - group.charged, 0)
            worst = max(user.effective for user in submitters)
            shares = sum(worst / user.effective for user in submitters)
            slices = [max(worst / (user.effective * shares) * pie - user.charged, 0) for user in submitters]
            if not self.considers_preemption:
                slices = [min(each, room) for each in slices]
                if not any(slices):
                    return
            pie_left = sum(slices)
            for user, limit in zip(submitters, slices, strict=True):
                below_ceiling, wants_more = user.ceiling - int(user.charged), False
                if user.idle and not is_first and min(limit, pie_left) < self.least_weight:
                    wants_more = True
                elif user.idle and below_ceiling > 0 and below_ceiling >= self.least_weight:
                    enough = min(limit, pie_left, below_ceiling, quota - group.charged)
                    used, wants_more = self.take_turn(user, enough, min(limit, room))
                    pie_left -= used
                if not wants_more:
                    group.submitters.remove(user)
            if pie_left == sum(slices) and group.submitters == submitters:
                return
            is_first = False

    def take_turn(self, user, enough, limit):
        """Returns the weight that was matched, and whether the submitter's limit kept a job from a slot."""
        replay, used, limited = self.replay, 0, False
        for job in list(replay.waiting[user.name]):
            if used >= enough:
                break
            if self.is_at_limit(job):
                continue
            matching = [offer for offer in self.offers if replay.matches(job, offer[1])]
            allowed = [offer for offer in matching if not used or self.weight(offer[1]) <= limit - used]
            limited |= bool(matching) and not allowed
            if allowed:
                slot, ad = max(allowed, key=lambda offer: replay.ranks(job, offer[1]))
                self.offers = [offer for offer in self.offers if offer[0] is not slot]
                used, user.charged = used + self.weight(ad), user.charged + self.weight(ad)
                user.group.charged += self.weight(ad)
                has_leftovers = slot.row.kind == "partitionable" and is_on(self.policy, "CLAIM_PARTITIONABLE_LEFTOVERS")
                if replay.claim(job, slot) and has_leftovers:
                    self.opened.append((slot, user.name))
        return used, limited or used >= enough

    def hand_out_leftovers(self):
        replay, opened = self.replay, self.opened
        while opened:
            still_open = []
            for index in range(len(opened)):
                other = index + replay.below(len(opened) - index)
                (slot, name), opened[other] = opened[other], opened[index]
                job = not self.is_schedd_full() and replay.first_job(name, "", replay.slot_ad(slot, slot.free))
                if job and replay.claim(job, slot):
                    still_open.append((slot, name))
            opened = still_open
