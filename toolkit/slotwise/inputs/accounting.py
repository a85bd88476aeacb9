"""Whom the accountant charges for a job. It goes by AccountingGroup alone, and by the owner where there is none."""

import pandas as pd

NICE_GROUP = "nice-user"
ASSIGNED_SUBMITTER = "assigned_submitter"
"""A column of queued jobs: whom the site's config charges in place of the job's own group and user."""


def submitter_names(jobs: pd.DataFrame) -> pd.Series:
    """`group.user`, or `user`, for each row of a checked table: the name in condor_userprio, less its domain."""
    own = (jobs["group"] + "." + jobs["user"]).fillna(jobs["user"]) if "group" in jobs else jobs["user"]
    return jobs[ASSIGNED_SUBMITTER].fillna(own) if ASSIGNED_SUBMITTER in jobs else own


def group_and_user(submitter: pd.Series, stated_user: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Splits names at the last dot, unless they end in the stated user's name, which can have dots of its own."""
    pairs = pd.DataFrame({"name": submitter, "user": stated_user}, dtype="str").fillna("")
    codes = pairs.groupby(["name", "user"], sort=False).ngroup().to_numpy()
    split = [_split(name, user) for name, user in pairs.drop_duplicates().itertuples(index=False)]
    parts = pd.DataFrame(split, columns=["group", "user"], dtype="str").take(codes).set_axis(submitter.index)
    return parts["group"], parts["user"]


def with_groups_of_attributes(jobs: pd.DataFrame) -> pd.DataFrame:
    """For a table made in Python, which names the group as a job's ad or a submit file does."""
    columns = {name.lower(): jobs[name].astype("str") for name in jobs if "group" in name.lower()}
    users = columns.get("accounting_group_user", jobs["user"]).fillna(jobs["user"])
    if "accountinggroup" in columns:
        groups, charged = group_and_user(columns["accountinggroup"], users)
        users = charged.fillna(users)
    elif (groups := columns.get("accounting_group")) is None:
        return jobs
    if groups.isna().all():
        return jobs
    has_owner = any(name.lower() == "owner" for name in jobs) or users.equals(jobs["user"])
    return jobs.assign(group=groups, user=users, **({} if has_owner else {"Owner": jobs["user"]}))


def _split(submitter: str, stated_user: str) -> tuple[str | None, str | None]:
    if stated_user and f".{submitter}".endswith(f".{stated_user}"):
        return submitter[: -len(stated_user) - 1] or None, stated_user
    group, _, user = submitter.partition("@")[0].rpartition(".")
    return (group, user) if group and user else (None, submitter or None)
