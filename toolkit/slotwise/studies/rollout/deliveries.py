"""What each role and class gets: a file for config.d, and lines for a later file where that would win."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from slotwise.errors import Place, excerpt
from slotwise.model.pool import Pool
from slotwise.policy.policy import CLASS_FACT, Policy, host_facts
from slotwise.policy.role_change import DAEMON_LIST, RoleChange
from slotwise.policy.sources import ConfigFolder, Source
from slotwise.policy.statements import Omission, Scope, config_text
from slotwise.policy.templates import statements_of
from slotwise.studies.rollout.file_names import file_name, label, plan_number
from slotwise.studies.rollout.laying import ConfigTree


@dataclass(frozen=True, eq=False)
class Delivery:
    scope: Scope
    tree: ConfigTree
    machine_rows: list[int]
    own_class: str | None
    """The class that tells these machines apart, though `scope` is wider where they get the same as others."""
    name: str = ""
    """Of the file in config.d, and in the comments around appended lines."""
    text: str = ""
    edited_file: str = ""
    appended: str = ""
    set_later: Mapping[str, Place] = field(default_factory=dict)
    """The names for whose sake a later file is edited."""
    faults: Sequence[str] = ()

    @property
    def role(self) -> str:
        """As --config has it."""
        return ":".join(filter(None, self.scope))

    @property
    def change(self) -> RoleChange:
        return self.tree.change

    @property
    def is_empty(self) -> bool:
        return not (self.text or self.appended)

    @property
    def marked(self) -> str:
        """The appended lines, between the comments by which the way back finds them. A file may lack a last newline."""
        return f"\n# Begin {self.name}\n{self.appended}# End {self.name}\n"


class _Kind(NamedTuple):
    """Machines that read the same statements under both policies."""

    scope: Scope
    classes: frozenset[str]
    machine_rows: list[int]


def deliveries(today: Policy, proposal: Policy, pool: Pool) -> list[Delivery]:
    """One for each kind of machine, also where it gets nothing. Each has been laid over today's config and checked."""
    hosts = _hosts(pool)
    kinds = [
        *_execute_kinds(today, proposal, hosts),
        *(_Kind(Scope(role), frozenset(), []) for role in ("submit", "manager")),
    ]
    trees = [
        ConfigTree(proposal.change_on(today, kind.scope.role or "", kind.classes), _source(today, kind))
        for kind in kinds
    ]
    by_role = {(tree.change.role, name) for tree in trees for name in tree.change.names}
    shared = {name for name, roles in Counter(name for _, name in by_role).items() if roles > 1}
    number, folders = plan_number(today), [tree.folder for tree in trees]
    done: list[Delivery] = []
    for kind, tree in zip(kinds, trees, strict=True):
        wider = [each for each in done if each.scope.role == kind.scope.role and each.change.classes < kind.classes]
        wider = [each for each in wider if not each.is_empty]
        own = _written(
            Delivery(kind.scope, tree, kind.machine_rows, kind.scope.machine_class), number, folders, shared, []
        )
        if wider and _is_same(own, wider[-1]):
            own = replace(own, scope=wider[-1].scope)
        elif wider:
            own = _written(own, number, folders, shared, wider)
        done.append(_checked(own, [each for each in wider if each.name != own.name], hosts))
    executes = [each for each in done if each.scope.role == "execute"]
    if all(_is_same(each, executes[0]) for each in executes):
        done[: len(executes)] = [replace(each, scope=Scope("execute")) for each in executes]
    return done


def _hosts(pool: Pool) -> list[dict[str, str]]:
    rows = pool.classes[["name", "cpus", "ram_mib"]].to_dict("records")
    members = zip(pool.machines["machine"], pool.machines["class_row"], pool.config_names, strict=True)
    return [host_facts(rows[row] | {"name": name, CLASS_FACT: config_name}) for name, row, config_name in members]


def _execute_kinds(today: Policy, proposal: Policy, hosts: Sequence[Mapping[str, str]]) -> list[_Kind]:
    """The widest first. Machines that no one class tells apart go by their own names."""
    kinds = {
        classes: _Kind(Scope("execute", case.removeprefix("on ") if classes else None), classes, [])
        for case, classes in reversed(list(proposal.cases(today).items()))
    }
    kinds = dict(reversed(kinds.items()))
    singles = []
    for row, facts in enumerate(hosts):
        names = facts[CLASS_FACT], facts["FULL_HOSTNAME"]
        classes = today.classes_of(names) | proposal.classes_of(names)
        if not classes:
            kinds.setdefault(classes, _Kind(Scope("execute"), classes, []))
        if classes in kinds:
            kinds[classes].machine_rows.append(row)
        else:
            singles.append(_Kind(Scope("execute", facts["FULL_HOSTNAME"]), classes, [row]))
    # A class that names one machine is that machine, with whatever else it belongs to.
    taken = {kind.scope for kind in singles}
    named = [kind for kind in kinds.values() if kind.machine_rows or kind.scope not in taken]
    return sorted([*named, *singles], key=lambda kind: len(kind.classes))


def _source(today: Policy, kind: _Kind) -> Source:
    """The last that these machines read."""
    roles, classes = (None, kind.scope.role), (None, *kind.classes)
    read = [each for each in today.sources if each.scope.role in roles and each.scope.machine_class in classes]
    return read[-1] if read else Source("")


def _written(
    delivery: Delivery, number: int, folders: Sequence[ConfigFolder], shared: Collection[str], wider: Sequence[Delivery]
) -> Delivery:
    """A class's file is right alone, and also after the `wider` files, in case its machines get those too."""
    tree, change, folder = delivery.tree, delivery.change, delivery.tree.folder
    shared = {*shared, *(name for each in wider for name in each.change.names)}
    wider_files = {each.name: each.text for each in wider if each.text}

    def text_without(names: Collection[str]) -> str:
        text = config_text(change.lines(shared, names, may_test=tree.reads_again or not folder.later_files))
        if wider_files:
            laid = [*change.old, *tree.parsed(wider_files), *tree.parsed({"": text})]
            text += config_text(change.mends(laid, shared, names))
        return text

    text = text_without(())
    stem = label(number, change.role, len(change.classes) if wider else 0, text)
    name = file_name(stem, folders) or file_name(stem, [folder])
    last_file = next(reversed(folder.later_files or [file.path for file in tree.source.files]), "")
    if not (folder.exists and name):
        return replace(delivery, name=stem, text="", edited_file=last_file, appended=text)
    table = change.table_of(tree.laid({name: text}))
    losers = change.missing_in(table) + ([] if change.has_daemons(table) else [DAEMON_LIST])
    if not (losers and folder.later_files):
        return replace(delivery, name=name, text=text, edited_file="", appended="")
    text = text_without(losers)
    appended = config_text(change.mends(tree.laid({name: text}), shared))
    set_later = {each: tree.set_later[each] for each in losers if each in tree.set_later}
    return replace(delivery, name=name, text=text, edited_file=last_file, appended=appended, set_later=set_later)


def _is_same(first: Delivery, second: Delivery) -> bool:
    """Whether one instruction serves for both."""
    told = [(each.name, each.text, each.appended, each.edited_file, each.tree.folder.path) for each in (first, second)]
    return told[0] == told[1]


def _checked(delivery: Delivery, wider: Sequence[Delivery], hosts: Sequence[Mapping[str, str]]) -> Delivery:
    tree, machines = delivery.tree, [hosts[row] for row in delivery.machine_rows]
    files = {delivery.name: delivery.text} if delivery.text else {}
    appended = {delivery.name: delivery.marked} if delivery.appended else {}
    faults = tree.faults(files, appended, machines)
    if wider and not faults:
        faults = tree.faults({each.name: each.text for each in wider if each.text} | files, appended, machines)
    release = delivery.change.today.release
    faults += [
        f"no later line can take back {excerpt(use)}. Delete it{f' ({use.place})' if use.place.file else ''} first"
        for use in delivery.change.dropped_templates
        if any(isinstance(each, Omission) for each in statements_of(use, release))
    ]
    return replace(delivery, faults=faults)
