"""What a plan leaves out of the proposal, and what it could not see of today's config."""

from collections.abc import Iterator, Sequence

import pandas as pd

from slotwise.errors import excerpt
from slotwise.figures import counted, first_few, listed
from slotwise.policy.knobs import daemon_of, default_of, knob_named, unmodelled_topic
from slotwise.policy.reach import roles_of
from slotwise.policy.role_change import DAEMON_LIST, daemons_in
from slotwise.policy.statements import Scope
from slotwise.studies.rollout.deliveries import Delivery
from slotwise.studies.rollout.steps import USUAL_FOLDER

_MOST_NAMED = 5


def cautions_of(deliveries: Sequence[Delivery], changes: pd.DataFrame) -> list[str]:
    found = [*_left_out(deliveries), *_without_effect(deliveries), *_unknown_knobs(deliveries, changes)]
    return list(dict.fromkeys(found))


def notes_of(deliveries: Sequence[Delivery]) -> list[str]:
    found = []
    for each in (each for each in deliveries if not each.is_empty):
        folder = each.tree.folder
        if each.appended:
            found.append(_why_edited(each))
        if folder.unread_files:
            cause = (
                "a plain dump does not say what it sets" if each.tree.source.is_dump else "Slotwise could not read it"
            )
            found.append(
                f"Where a machine has {_some(folder.unread_files)}, HTCondor reads that after config.d, and {cause}. "
                "So do not skip the check with `condor_config_val`."
            )
        paths = [each.edited_file if each.appended else "", folder.path if each.text else ""]
        if relative := [path for path in paths if path and not path.startswith("/")]:
            found.append(
                f"For {_some(relative)}, put in the machines' own path. `condor_config_val -config` prints it."
            )
        if each.text and not folder.path:
            found.append(
                f"The plan takes config.d to be {USUAL_FOLDER}. Check that with `condor_config_val LOCAL_CONFIG_DIR`."
            )
        if each.text and not folder.is_listed:
            found.append(
                "Slotwise has not seen all of config.d. Check that `condor_config_val -config` lists the plan's file "
                "last."
            )
    return list(dict.fromkeys(found))


def _why_edited(delivery: Delivery) -> str:
    opening, folder = f"The plan edits `{delivery.edited_file}`", delivery.tree.folder
    if not folder.exists:
        return f"{opening}, since the config names no folder such as config.d."
    settings = [f"{excerpt(name)} ({place})" for name, place in delivery.set_later.items()]
    return f"{opening}, since no file in config.d can win{' over ' + listed(settings) if settings else ''}."


def _some(names: Sequence[str]) -> str:
    quoted = [excerpt(name, 200) for name in names]
    return listed(quoted) if len(names) <= _MOST_NAMED else first_few(quoted, _MOST_NAMED)


def _left_out(deliveries: Sequence[Delivery]) -> Iterator[str]:
    changes = [each.change for each in deliveries]
    if names := list(dict.fromkeys(name for change in changes for name in change.left_alone)):
        yield (
            f"The plan leaves alone {counted(len(names), 'knob')} in which the two configs differ ({_some(names)}). "
            "No study reads them, and a pool may depend on them."
        )
    if templates := list(dict.fromkeys(str(use) for change in changes for use in change.dropped_templates)):
        yield f"The proposal lacks {_some(templates)}, which the plan leaves in place."
    for change in changes:
        old, new = daemons_in(change.before), daemons_in(change.after)
        started = {name for other in changes for name in other.daemons if name not in daemons_in(other.before)}
        stopped = {name for other in changes for name in daemons_in(other.before) if name not in other.daemons}
        if kept := [name for name in old if name not in new and name not in stopped]:
            yield f"The proposal's `{DAEMON_LIST}` lacks {listed(kept)}. The plan stops no daemon but DEFRAG."
        setting = change.after.settings.get(DAEMON_LIST)
        if setting and setting.scope.role and (unstarted := [name for name in new if name not in {*old, *started}]):
            yield f"The plan does not start {listed(unstarted)} on {setting.scope}: that is for another role."
        for name, setting in change.after.settings.items():
            is_new = (change.before.written(name) or "") != setting.raw and name != DAEMON_LIST
            if is_new and setting.scope.role and name in change.for_other_roles:
                readers = listed([str(Scope(role)) for role in roles_of(name)]) or "other machines"
                yield f"The plan leaves out {excerpt(name)} for {setting.scope}: it is read only on {readers}."


def _without_effect(deliveries: Sequence[Delivery]) -> Iterator[str]:
    for change in (each.change for each in deliveries):
        for name in change.names:
            prefixed = f"{daemon_of(name)}.{name}"
            if (setting := change.after.settings.get(prefixed)) and prefixed not in change.names:
                where = f" ({setting.place})" if setting.place.file else ""
                yield f"On {setting.scope}, {excerpt(prefixed)}{where} wins over the new {excerpt(name)}."


def _unknown_knobs(deliveries: Sequence[Delivery], changes: pd.DataFrame) -> Iterator[str]:
    names = [name for name in dict.fromkeys(changes["knob"]) if not (knob_named(name) or unmodelled_topic(name))]
    if everywhere := [name for name in names if (changes["knob"] == name).sum() > 1]:
        yield (
            f"Slotwise does not know which daemon reads {_some(everywhere)}, so the plan gives it to each role. "
            "HTCondor's manual says whether it needs a restart."
        )
    emptied = [
        name
        for change in (each.change for each in deliveries)
        for name in change.names
        if name in names and name not in change.after.settings and not default_of(name, change.today.release)
    ]
    if emptied:
        yield (
            f"The plan empties {_some(list(dict.fromkeys(emptied)))}, which the proposal does not set. If HTCondor has "
            "a default for it, delete today's line instead."
        )
