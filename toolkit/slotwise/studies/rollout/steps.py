"""The steps of a plan, each with its commands."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import pandas as pd

from slotwise.figures import listed
from slotwise.policy.knobs import ROLE_OF_DAEMON, daemon_of, unprefixed
from slotwise.policy.role_change import DAEMON_LIST, daemons_in
from slotwise.studies.rollout.changes import NEXT_SUBMIT, RECONFIG, RESTART
from slotwise.studies.rollout.deliveries import Delivery

USUAL_FOLDER = "/etc/condor/config.d"
_APPLY = {RESTART: "condor_restart -peaceful -startd", RECONFIG: "condor_reconfig -startd"}
_MAIN_DAEMON = {"execute": "STARTD", "submit": "SCHEDD", "manager": "NEGOTIATOR"}
_SLOTS = "-constraint 'DynamicSlot =!= true' -af Name TotalSlotCpus TotalSlotMemory TotalMemory"
_STARTED = "'formatTime(DaemonStartTime)'"
_HOLDS = "condor_q -global -allusers -constraint 'JobStatus == 5' -af HoldReasonCode | sort -n | uniq -c"
_WATCH = "Watch the holds for a day: code 34 is the memory limit, 21 WANT_HOLD, and 26 SYSTEM_PERIODIC_HOLD."
_HARDWARE_BACK = "The hardware goes back only by hand: drain each machine as above, and undo what was done to it."
_NAMES_ON_A_LINE = 4


class Step(NamedTuple):
    step: str
    what: str
    commands: str


_VERIFY = Step(
    "Verify",
    "If the change stays, save the site again after about a week. Then `verify` says where the change is in effect, "
    "and whether it worked. For `before`, give the folder that `slotwise import` wrote before the first step.",
    "slotwise import --out after\nslotwise verify before after",
)


def steps_table(
    deliveries: Sequence[Delivery],
    changes: pd.DataFrame,
    batches: pd.DataFrame,
    stops_jobs: bool,
    hardware: Sequence[Step],
) -> pd.DataFrame:
    by_role = {each.role: each for each in reversed(deliveries) if not each.is_empty}
    on_execute = changes[changes["role"] == "execute"]
    steps = []
    for batch, hosts in batches.groupby("batch"):
        steps.append(_batch(batch, hosts, by_role, on_execute))
        if batch == 0:
            steps.append(_check(on_execute, hosts))
    steps += _other_machines(deliveries, batches)
    steps += [
        _role(by_role[role], changes[changes["role"] == role]) for role in ("submit", "manager") if role in by_role
    ]
    if steps:
        back = _way_back(list(reversed(by_role.values())), changes, stops_jobs)
        steps += [back._replace(what=f"{back.what} {_HARDWARE_BACK}") if hardware else back, _VERIFY]
    elif hardware:
        steps += [Step("The way back", _HARDWARE_BACK, ""), _VERIFY]
    return pd.DataFrame([*hardware, *steps], columns=list(Step._fields))


def _batch(batch: int, hosts: pd.DataFrame, by_role: dict[str, Delivery], changes: pd.DataFrame) -> Step:
    roles = list(dict.fromkeys(hosts["role"]))
    sentences, commands = [], []
    for role, own in hosts.groupby("role", sort=False):
        where = "On the machine" if len(own) == 1 else f"On the {len(own):,} machines"
        where += f" under `# {role}` below" if len(roles) > 1 else " below"
        sentences.append(f"{where}, {_put_in_place(by_role[str(role)])}.")
        if batch == 0:
            sentences.append(_confirmation(by_role[str(role)], _where_set(by_role[str(role)])))
        if len(roles) > 1:
            commands.append(f"# {_one_line(str(role))}")
        for effect, alike in own.groupby("takes_effect", sort=False):
            # A knob that Slotwise does not know may be the master's, which passes a reconfig on.
            is_for_startd = effect == RESTART or all(
                daemon_of(knob) in ("STARTD", "STARTER") for knob in changes["knob"]
            )
            commands.append(for_hosts(_APPLY[str(effect)] if is_for_startd else "condor_reconfig", alike["machine"]))
    sentences.append("Then run this, from a machine with ADMINISTRATOR rights.")
    if batch and (hosts["takes_effect"] == RESTART).any():
        sentences.append("Wait for the restart before you go on.")
    return Step(f"Batch {batch}" if batch else "Canary", " ".join(filter(None, sentences)), "\n".join(commands))


def for_hosts(command: str, names: Iterable[str]) -> str:
    options = [f"-name {_quoted(name)}" for name in names]
    lines = (" ".join(options[at : at + _NAMES_ON_A_LINE]) for at in range(0, len(options), _NAMES_ON_A_LINE))
    return f"{command} " + " \\\n  ".join(lines)


def _put_in_place(delivery: Delivery) -> str:
    actions = []
    if delivery.text:
        actions.append(f"save `{delivery.name}` in `{_folder(delivery)}`")
    if delivery.appended:
        actions.append(f"add the lines marked `{delivery.name}` at the end of `{delivery.edited_file}`")
    return listed(actions)


def _confirmation(delivery: Delivery, commands: Sequence[str]) -> str:
    """Slotwise knows the files only as they were, and as far as it was shown them."""
    if not commands:
        return ""
    later = " or ".join(f"`{file}`" for file in delivery.tree.folder.unread_files) or "another file"
    return (
        f"There, {listed([f'`{each}`' for each in commands])} must show the new text. "
        f"If it shows the old one, from {later}, that file wins. Add the plan's line at the end of it."
    )


def _where_set(delivery: Delivery) -> list[str]:
    change = delivery.change
    names = [*change.names, *([DAEMON_LIST] if change.daemons != daemons_in(change.before) else [])]
    by_daemon: dict[str, list[str]] = {}
    for name in names:
        daemon = daemon_of(name)
        if f"{daemon}.{name}" in change.after.settings:  # That line is the one to show.
            continue
        is_own = ROLE_OF_DAEMON.get(daemon) == change.role or name == DAEMON_LIST
        by_daemon.setdefault(daemon if is_own else _MAIN_DAEMON[change.role], []).append(unprefixed(name))
    return [f"condor_config_val -verbose -subsystem {daemon} {_words(own)}" for daemon, own in by_daemon.items()]


def _check(changes: pd.DataFrame, canaries: pd.DataFrame) -> Step:
    sentences, commands = [], []
    is_for_vms = changes["knob"].str.startswith("VM_")
    restarted, others = (canaries[canaries["takes_effect"] == effect] for effect in (RESTART, RECONFIG))
    if len(restarted):
        sentences.append(
            "A startd takes no new job until its jobs have ended and it has restarted. `condor_config_val -startd` "
            "cannot tell you when: after a reconfig it shows the new text, though the slots are the old ones. So ask "
            "the slots."
        )
        if (changes["takes_effect"][~is_for_vms] == RESTART).any():
            totals = listed([f"{row.total_memory_mib} on {row.machine}" for row in restarted.itertuples()])
            sentences.append(f"TotalMemory should be {totals}, and the time of the start should be new.")
            commands.append(f"condor_status {_words(restarted['machine'])} {_SLOTS} {_STARTED}")
    if is_for_vms.any():
        sentences.append("VM_Memory and VM_AvailNum show what is left for VMs.")
        commands.append(f"condor_status {_words(canaries['machine'])} -af Name VM_Memory VM_AvailNum")
    if len(others):
        knobs = changes["knob"][~changes["knob"].str.startswith("use ") & (changes["takes_effect"] == RECONFIG)]
        if len(knobs):
            sentences.append("The startd should give the new text.")
            commands += [
                f"condor_config_val -startd -name {_quoted(name)} {_words(knobs)}" for name in others["machine"]
            ]
        if knobs.str.contains("MODIFY_REQUEST_EXPR|CONSUMPTION_").any():
            sentences.append(
                "Only new slots get the new size. An old slot keeps its size while jobs reuse its claim, until "
                "CLAIM_WORKLIFE is over."
            )
            commands.append(f"condor_status {_words(others['machine'])} -constraint DynamicSlot -af Name Memory")
        if any(daemon_of(knob) == "STARTER" for knob in knobs):
            sentences.append("A running job keeps the limit with which it started.")
    return Step("Check the canary", " ".join([*sentences, _WATCH]), "\n".join([*commands, _HOLDS]))


def _other_machines(deliveries: Sequence[Delivery], batches: pd.DataFrame) -> Iterator[Step]:
    """Those on which the lines change no value, and classes of which the inventory has no machine."""
    in_batches, done = set(batches.index), set()
    for each in deliveries:
        if each.scope.role != "execute" or each.change.is_empty or each.role in done:
            continue
        rows = [row for other in deliveries if other.role == each.role for row in other.machine_rows]
        done.add(each.role)
        if rest := len(set(rows) - in_batches):
            what = (
                f"The batches leave out {rest:,} of the {each.scope}, where no value changes. There, "
                f"{_put_in_place(each)}. No restart or reconfig is needed."
            )
            yield Step("The other machines", what, "\n".join(_where_set(each)))
        elif not rows and each.scope.machine_class:
            what = f"The inventory has no {each.scope}. If there are any, {_put_in_place(each)}, and go on as above."
            yield Step("Machines that are not listed", what, "\n".join(_where_set(each)))


def _role(delivery: Delivery, changes: pd.DataFrame) -> Step:
    role = delivery.change.role
    sentences = [f"On {'each submit machine' if role == 'submit' else delivery.scope}, {_put_in_place(delivery)}."]
    commands = _where_set(delivery)
    if commands:
        sentences.append(_confirmation(delivery, ["condor_config_val"]))
    daemons = {daemon_of(knob) for knob in changes["knob"][changes["takes_effect"] == RECONFIG]}
    if daemons:
        sentences.append("Only then run the reconfig.")
        is_for_one = daemons <= {_MAIN_DAEMON[role], "STARTD"}
        commands.append(f"condor_reconfig -{_MAIN_DAEMON[role].lower()}" if is_for_one else "condor_reconfig")
    if (changes["takes_effect"] == NEXT_SUBMIT).any():
        sentences.append(
            "condor_submit reads the file at once, though `condor_config_val -schedd` shows the old text until a "
            "reconfig."
        )
    if (changes["takes_effect"] == NEXT_SUBMIT).any() or changes["knob"].str.startswith("JOB_TRANSFORM").any():
        sentences.append("Jobs that are queued keep their requests.")
    if role == "submit":
        sentences.append(_WATCH)
        commands.append(_HOLDS)
    return Step(role.capitalize(), " ".join(sentences), "\n".join(commands))


def _way_back(deliveries: Sequence[Delivery], changes: pd.DataFrame, stops_jobs: bool) -> Step:
    commands = []
    for each in deliveries:
        commands.append(f"# On {_one_line(str(each.scope))}")
        if each.text:
            commands.append(f"rm {_quoted(str(PurePosixPath(_folder(each), each.name)))}")
        if each.appended:
            marker = re.sub(r"([][\\/.*^$])", r"\\\1", each.name)
            script = f"/^# Begin {marker}$/,/^# End {marker}$/d"
            commands.append(f"sed -i --follow-symlinks {_quoted(script)} {_quoted(each.edited_file)}")
    sentences = [
        "Take back any later plan first. Then remove this plan's lines, as below. If you copied a line into another "
        "file, remove that too."
    ]
    if (changes["takes_effect"] != NEXT_SUBMIT).any():
        sentences.append("Run each restart or reconfig above again, the last step first.")
    if (changes["takes_effect"] == RESTART).any():
        sentences.append("The restarts cost as much as before.")
    if (changes["role"] == "submit").any():
        sentences.append("Jobs that were submitted meanwhile keep their requests.")
    if stops_jobs:
        sentences.append("Jobs that were held stay so until `condor_release`, and those that were removed are gone.")
    return Step("The way back", " ".join(sentences), "\n".join(commands))


def _folder(delivery: Delivery) -> str:
    return delivery.tree.folder.path or USUAL_FOLDER


def _words(names: Iterable[str]) -> str:
    return " ".join(map(_quoted, dict.fromkeys(names)))


def _quoted(name: str) -> str:
    """A name never reads as an option, and stays on its line."""
    return shlex.quote(re.sub(r"^-", "?", _one_line(name)))


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f]", "?", text)
