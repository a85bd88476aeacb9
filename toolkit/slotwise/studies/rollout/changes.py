"""Which knobs change, what makes each take effect, and the machines on which it does, in batches."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from slotwise.classad.vm import Array
from slotwise.model.pool import LAID_OUT_BY, Pool, config_for
from slotwise.policy.advertised import advertised_in
from slotwise.policy.config import Config
from slotwise.policy.knobs import daemon_of, knob_named, needs_restart, unmodelled_topic, unprefixed
from slotwise.policy.policy import CLASS_FACT, Policy, class_name_of
from slotwise.policy.reach import chosen_in, led_to, macros_in, roles_of
from slotwise.policy.role_change import DAEMON_LIST, RoleChange, daemons_in
from slotwise.policy.table import NAME_FACTS
from slotwise.studies.rollout.deliveries import Delivery

RESTART, RECONFIG, NEXT_SUBMIT = "restart", "reconfig", "the next condor_submit"
_MOST_CANARIES = 5


def changes_table(today: Policy, proposal: Policy, deliveries: Sequence[Delivery]) -> pd.DataFrame:
    differences = today.diff(proposal)
    rows: dict[tuple[str, str], tuple[str | None, str | None]] = {}
    for change in (each.change for each in deliveries if not each.change.is_empty):
        for name in _knobs_of(change, differences):
            texts = differences.get(name) or (change.before.written(name), change.after.written(name))
            rows.setdefault((name, change.role), texts)
        if change.daemons != (running := daemons_in(change.before)):
            rows[DAEMON_LIST, change.role] = " ".join(running), " ".join(change.daemons)
        rows |= {(str(use), change.role): (None, str(use)) for use in change.new_templates}
    return pd.DataFrame(
        [(name, role, _takes_effect(name, role), *rows[name, role]) for name, role in sorted(rows)],
        columns=["knob", "role", "takes_effect", "baseline", "proposal"],
    )


def _knobs_of(change: RoleChange, differences: dict[str, Any]) -> list[str]:
    """A macro of the site's own shows in the knobs that read it, and a line such as STARTD.MEMORY in the plain knob."""
    settings = [*change.before.settings.values(), *change.after.settings.values()]
    macros = macros_in(setting.raw for setting in settings)
    macros |= change.before.names_read | change.after.names_read
    macros -= advertised_in(change.proposal)
    written = set(change.names)
    own_macros = {name for name in written if not roles_of(name)}
    # Which of these a knob reads shows only on a machine.
    chosen = chosen_in((setting.raw for setting in settings), written)
    macros |= chosen
    choosing = [name for name in change.after.settings if chosen and chosen & led_to([name], change.after)]
    found = []
    for name in dict.fromkeys([*differences, *change.names, *choosing]):
        plain_name = unprefixed(name)
        if name == DAEMON_LIST or name in change.left_alone:
            continue
        if roles_of(plain_name) and (knob_named(plain_name) or unmodelled_topic(plain_name)):
            is_listed = (
                name == plain_name and (name in differences or name in choosing) and change.role in roles_of(name)
            )
        else:
            reads_one = name not in change.for_other_roles and own_macros & macros_in(
                [change.after.written(name) or ""]
            )
            is_listed = (plain_name not in macros or bool(roles_of(plain_name))) and bool(name in written or reads_one)
        if is_listed:
            found.append(name)
    return found


def _takes_effect(name: str, role: str) -> str:
    if role == "execute" and needs_restart(name):
        return RESTART
    return NEXT_SUBMIT if daemon_of(name) == "SUBMIT" else RECONFIG


def batches_table(
    today: Policy,
    proposal: Policy,
    pool: Pool,
    is_gone: Array,
    deliveries: Sequence[Delivery],
    changes: pd.DataFrame,
    share: float,
) -> pd.DataFrame:
    """By row of `pool.machines`. A canary of each class, and then classes mixed, so that none is away at once."""
    hosts = pool.machines.assign(label=pool.class_labels, role=_roles(pool, deliveries))
    if (pool.classes["count"] <= 1).all():  # Listed one by one, even a few machines are classed by their hardware.
        hosts["label"] = hosts.groupby(["total_cpus", (hosts["ram_mib"] / 1024).round()]).ngroup()
    hosts["takes_effect"] = _effects(today, proposal, pool, deliveries, changes[changes["role"] == "execute"])
    hosts = hosts[(hosts["takes_effect"] != "") & ~is_gone]
    by_class = hosts.groupby(["label", "role"], sort=False)
    rank, size = by_class.cumcount(), by_class["label"].transform("size")
    canaries = size[rank == 0].nlargest(min(_MOST_CANARIES, max(len(hosts) // 2, 1))).index
    rest = (rank / size).drop(canaries).sort_values(kind="stable").index
    batch = pd.Series(0, hosts.index)
    batch[rest] = 1 + np.arange(len(rest)) // max(math.ceil(share * len(hosts)), 1)
    columns = ["machine", "batch", "total_memory_mib", "role", "takes_effect"]
    return hosts.assign(batch=batch).sort_values("batch", kind="stable")[columns]


def _roles(pool: Pool, deliveries: Sequence[Delivery]) -> Any:
    roles = np.full(len(pool.machines), "", object)
    for each in deliveries:
        roles[each.machine_rows] = each.role
    return roles


def _effects(
    today: Policy, proposal: Policy, pool: Pool, deliveries: Sequence[Delivery], changes: pd.DataFrame
) -> list[str]:
    """What each machine needs. A formula can change and still give some machines what they have."""
    effects = [""] * len(pool.machines)
    rows, names, class_rows = (
        pool.classes.to_dict("records"),
        *(pool.machines[key].tolist() for key in ("machine", "class_row")),
    )
    effect_of = dict(zip(changes["knob"], changes["takes_effect"], strict=True))
    for delivery in (each for each in deliveries if not each.change.is_empty):
        known: dict[str, str] = {}
        for machine_row in delivery.machine_rows:
            row = rows[class_rows[machine_row]]
            hardware = repr([row.get(key) for key in LAID_OUT_BY])
            if hardware in known:
                effects[machine_row] = known[hardware]
                continue
            row = row | {"name": names[machine_row], CLASS_FACT: class_name_of(row)}
            old, new = (config_for(policy, today, row) for policy in (today, proposal))
            needs = {effect for knob, effect in effect_of.items() if _differs(knob, old, new, row["ram_mib"])}
            if delivery.change.new_templates:
                needs.add(RECONFIG)
            effects[machine_row] = next((effect for effect in (RESTART, RECONFIG) if effect in needs), "")
            if not (old.has_read(NAME_FACTS) or new.has_read(NAME_FACTS)):
                known[hardware] = effects[machine_row]
    return effects


def _differs(knob: str, old: Config, new: Config, ram_mib: int) -> bool:
    if knob == "MEMORY":
        return (old.integer(knob) or ram_mib) != (new.integer(knob) or ram_mib)
    daemon = "STARTER" if daemon_of(knob) == "STARTER" else "STARTD"
    return old.description(knob, daemon) != new.description(knob, daemon)
