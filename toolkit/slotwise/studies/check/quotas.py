"""Groups and quotas that do not do what they seem to."""

import difflib
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from slotwise.figures import amount, counted, first_few
from slotwise.policy.knobs import knob_named, unprefixed
from slotwise.rules.negotiator.quotas import ROOT
from slotwise.studies.check import remedies
from slotwise.studies.check.finding import ERROR, NOTE, Finding, Untried
from slotwise.studies.check.shares import Shares

NO_QUOTA = "group-without-quota"
_NAMES, _OVERSUBSCRIPTION = "GROUP_NAMES", "NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION"
_MOST_NAMED = 5
_SLACK = 1e-6


def quotas(shares: Shares) -> Iterator[Finding | Untried]:
    if not shares.is_one_job:
        yield from _unread_lines(shares)
    if len(shares.tree.groups) == 1 and not shares.tree.orphans:
        return
    for test in (_orphans, _unknown_groups, _without_quota, _above_the_whole, _greedy_parents, _leftovers):
        yield from test(shares)
    if not shares.is_one_job:
        yield from _unassigned(shares)


def quoted(names: Sequence[str]) -> str:
    return first_few([f"`{name}`" for name in names], _MOST_NAMED)


def _named(shares: Shares, indices: Sequence[int]) -> str:
    return quoted([shares.tree.groups[index].name for index in indices])


def _likely(name: str, shares: Shares) -> str:
    known = {group.name.lower(): group.name for group in shares.tree.groups[1:]}
    close = difflib.get_close_matches(name.lower(), known, 1, 0.8)
    close = [each for each in known if name.lower() == each.removeprefix("group_")] or close
    return f"You may have meant `{known[close[0]]}`. " if close else ""


def _unread_lines(shares: Shares) -> Iterator[Finding]:
    config, tree = shares.config, shares.tree
    groups = {group.name.upper(): group for group in tree.groups}
    read = " ".join(setting.raw for setting in config.settings.values()).upper()
    for name in dict.fromkeys(map(unprefixed, config.settings)):
        knob = knob_named(name)
        if not (knob and knob.name.endswith("<group>") and config.text(name)) or f"({name})" in read:
            continue
        family = knob.name.removesuffix("<group>")
        group = groups.get(written := name.removeprefix(family))
        if group is None and written not in map(str.upper, tree.orphans):
            fix = f"{_likely(written, shares)}Add the group to {_NAMES}, or take the line out."
            message = f"{_NAMES} has no such group, so the negotiator never reads this line."
            yield shares.finding(name, "unknown-group", message, "The group's jobs count as those of no group.", fix)
        elif group and group.is_static and family == "GROUP_QUOTA_DYNAMIC_":
            example = f"`{group.name}` has {amount(group.config_quota)}, whatever this line says."
            fix = f"Take out one of the two, or write `{group.quota_knob} =`."
            yield shares.finding(
                name, "never-acts", "This group also has a static quota, which overrules the dynamic one.", example, fix
            )
        elif group and family == "GROUP_PRIO_FACTOR_" and not group.autoregroups:
            message = "A group's priority factor only orders its own submitters. It does not change the group's share."
            example, fix = f"`{group.name}` gets the same share without it.", "To favour the group, raise its quota."
            yield shares.finding(name, "never-acts", message, example, fix, severity=NOTE)


def _orphans(shares: Shares) -> Iterator[Finding]:
    own = [f"{name.lower()}." for name in shares.column("group").unique()] if shares.is_one_job else None
    orphans = [
        name for name in shares.tree.orphans if own is None or any(each.startswith(f"{name.lower()}.") for each in own)
    ]
    if orphans:
        message = f"The negotiator ignores {quoted(orphans)}, since a parent is not named."
        charged = shares.tree.index_of(f"{orphans[0]}.")
        example = (
            f"The jobs of `{orphans[0]}` count as those of {_named(shares, [charged]) if charged else 'no group'}."
        )
        fix = f"Add `{orphans[0].rpartition('.')[0]}` to {_NAMES}, with a quota for all below it."
        yield shares.finding(_NAMES, "orphaned-group", message, example, fix)


def _unknown_groups(shares: Shares) -> Iterator[Finding]:
    tree, counts = shares.tree, shares.column("group").value_counts()
    known = {name.lower() for name in (*tree.orphans, *(group.name for group in tree.groups))}
    if unknown := [name for name in counts.index if name.lower() not in known]:
        charged = tree.index_of(f"{unknown[0]}.")
        message = f"{_NAMES} lacks {quoted(unknown)}, named by {counted(counts[unknown].sum(), 'job')}."
        example = (
            f"The jobs of `{unknown[0]}` count as those of {_named(shares, [charged]) if charged else 'no group'}."
        )
        fix = f"{_likely(unknown[0], shares)}Mend `accounting_group`, or name the group and give it a quota."
        yield shares.finding(_NAMES, "unknown-group", message, example, fix)


def _without_quota(shares: Shares) -> Iterator[Finding]:
    """One finding for each line that is at fault, with all the groups that it stops."""
    groups, stopped = shares.tree.groups, defaultdict(list)
    for index in shares.concerned[-1:] if shares.is_one_job else shares.concerned:
        is_meant = groups[index].quota_knob and not groups[index].config_quota and not shares.job_counts[index]
        if shares.quotas[index].cap < 1 and not is_meant:
            culprit = [each for each in shares.tree.lineage(index)[:-1] if shares.quotas[each].subtree < 1][-1]
            stopped[groups[culprit].quota_knob or _NAMES].append((culprit, index))
    for knob, pairs in stopped.items():
        culprit, indices = pairs[0][0], [index for _, index in pairs]
        name, jobs = groups[culprit].name, shares.job_counts[indices].sum()
        message = f"No job of {_named(shares, indices)} ever starts"
        message += f". The history has {counted(jobs, 'job')} there." if jobs and not shares.is_one_job else "."
        example = f"`{name}` has no quota, and no surplus reaches it."
        if knob != _NAMES:
            example = f"The quota of `{name}` comes to {amount(shares.quotas[culprit].subtree)}, and is rounded down."
        if knob != _NAMES and not groups[culprit].is_static:
            example += " A dynamic quota is a fraction of what the static ones leave."
        fix = f"Give `{name}` a quota that comes to 1 or more."
        if refusing := [each for each in shares.tree.lineage(indices[0])[:-1] if not groups[each].accepts_surplus]:
            fix += f" Or let {_named(shares, refusing)} accept surplus."
        yield shares.finding(knob, NO_QUOTA, message, example, fix, severity=ERROR if jobs else "")


def _above_the_whole(shares: Shares) -> Iterator[Finding | Untried]:
    groups = shares.tree.groups
    for parent in shares.concerned[:-1] if shares.is_one_job else shares.concerned:
        whole, children = shares.quotas[parent].subtree, shares.children(parent)
        static, dynamic = ([each for each in children if groups[each].is_static == kind] for kind in (True, False))
        static_sum, dynamic_sum = (sum(groups[each].config_quota for each in part) for part in (static, dynamic))
        owner = _named(shares, [parent]) if parent else "the pool"
        if shares.tree.allows_oversubscription and 0 < whole < static_sum - _SLACK:
            knob = groups[max(static, key=lambda each: groups[each].config_quota)].quota_knob
            message = f"Static quotas add up to {amount(static_sum)}, and {owner} has {amount(whole)}."
            example = (
                f"They are not scaled down. Whichever of {_named(shares, static)} goes first in a cycle takes its "
                "whole quota."
            )
            fix = f"Write `{_OVERSUBSCRIPTION} = false`, which scales them, or use dynamic quotas."
            found = shares.finding(knob, "quotas-above-pool", message, example, fix)
            yield Untried(found, remedies.setting(_OVERSUBSCRIPTION, "false"))
        elif dynamic_sum > 1 + _SLACK:
            largest = groups[max(dynamic, key=lambda each: groups[each].config_quota)]
            message = f"The dynamic quotas of {owner} add up to {amount(dynamic_sum)}, so all are scaled down."
            example = f"`{largest.name}` gets a fraction of {amount(largest.config_quota / dynamic_sum)}."
            fix = "Make them add up to 1."
            yield shares.finding(largest.quota_knob, "quotas-above-pool", message, example, fix, severity=NOTE)


def _greedy_parents(shares: Shares) -> Iterator[Finding | Untried]:
    """Without jobs in a parent it is only a risk."""
    parents = [
        index
        for index in shares.concerned[1:]
        if shares.tree.allows_oversubscription and any(shares.quotas[each].cap >= 1 for each in shares.children(index))
        if shares.quotas[index].own >= 1
    ]
    busy = [index for index in parents if shares.job_counts[index]]
    if suspects := busy or (parents if shares.jobs is None or shares.is_one_job else []):
        first = suspects[0]
        message = f"Jobs that name {_named(shares, suspects)} itself can take its whole quota, and starve its children."
        example = (
            f"They may hold {amount(shares.quotas[first].own)}, and leave {_named(shares, shares.children(first))} "
            "nothing."
        )
        fix = f"Write `{_OVERSUBSCRIPTION} = false`, which leaves a parent only what its children do not use."
        knob = shares.tree.groups[first].quota_knob
        found = shares.finding(knob, "parent-starves-children", message, example, fix, severity="" if busy else NOTE)
        yield Untried(found, remedies.setting(_OVERSUBSCRIPTION, "false"))


def _leftovers(shares: Shares) -> Iterator[Finding]:
    slots = shares.pool.slots
    offers = np.array([startd.offers_leftovers for startd in shares.pool.startds])[slots["startd"]]
    heaviest = shares.slot_weights[offers & (slots["partitionable"] > 0)].max(initial=0)
    if small := [index for index in shares.concerned if 1 <= shares.quotas[index].cap < math.floor(heaviest)]:
        message = f"The schedd fills a matched machine, whatever the quota of {_named(shares, small)}."
        example = f"A quota of {amount(shares.quotas[small[0]].cap)} can hold a machine of weight {amount(heaviest)}."
        fix = "For a hard cap, write `CLAIM_PARTITIONABLE_LEFTOVERS = false`. Machines then fill more slowly."
        yield shares.finding(
            shares.tree.groups[small[0]].quota_knob or _NAMES, "passed-by-leftovers", message, example, fix
        )


def _unassigned(shares: Shares) -> Iterator[Finding]:
    """What the quotas leave is for the jobs of no group."""
    tops, rest = shares.children(ROOT), shares.quotas[ROOT].own
    are_capped = all(quota.cap < math.inf for quota in shares.quotas[1:])
    if tops and rest >= max(1, 0.01 * shares.pool_weight) and are_capped and not shares.job_counts[ROOT]:
        message = f"The quotas leave {amount(rest)} of the pool's {amount(shares.pool_weight)} to jobs of no group."
        example = "Without such jobs that part stays idle, since no group accepts surplus."
        fix = "Write `GROUP_ACCEPT_SURPLUS = true`, or raise the quotas."
        if shares.config.boolean("GROUP_ACCEPT_SURPLUS"):
            fix = "Take out a group's own `GROUP_ACCEPT_SURPLUS_<group> = false`, or raise the quotas."
        yield shares.finding(_NAMES, "quotas-below-pool", message, example, fix)
    busy = {shares.tree.lineage(int(index))[-2] for index in np.flatnonzero(shares.job_counts) if index != ROOT}
    is_full = shares.pool_weight - sum(shares.quotas[index].subtree for index in busy) < 1
    if is_full and shares.job_counts[ROOT] and not shares.tree.groups[ROOT].autoregroups:
        message = (
            f"The quotas fill the pool, and leave nothing for {counted(shares.job_counts[ROOT], 'job')} of no group."
        )
        example, fix = "Those start only while a group leaves its quota unused.", "Give them a group, or lower a quota."
        yield shares.finding(_NAMES, "ungrouped-jobs-starve", message, example, fix)
