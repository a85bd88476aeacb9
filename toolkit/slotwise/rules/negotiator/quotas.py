"""Quotas for a pool of a given weight, as hgq_assign_quotas in HTCondor's GroupEntry.cpp has them.

The engine compiles this, since a pool's weight can change from cycle to cycle.
"""

from typing import Any

BEST_PRIORITY = 0.5
ROOT = 0
QUOTA_FIELDS = {
    "config_quota": "f8",
    "quota": "f8",  # for the jobs of the group itself
    "subtree_quota": "f8",  # for those and the jobs of all groups below it
    "first_child": "i4",
    "child_count": "i4",
    "is_static": "?",
}


def assign_quotas(groups: Any, pool_weight: float, allows_oversubscription: bool) -> None:
    """Fill in both quotas of records that have QUOTA_FIELDS, and in which parents come before their children."""
    groups[ROOT]["subtree_quota"] = pool_weight
    for index in range(len(groups)):
        group = groups[index]
        whole, children = group["subtree_quota"], groups[group["first_child"] :][: group["child_count"]]
        static_sum, dynamic_sum, given = 0.0, 0.0, 0.0
        for child in children:
            if child["is_static"]:
                static_sum += child["config_quota"]
            else:
                dynamic_sum += child["config_quota"]
        for_static = static_sum if allows_oversubscription and whole > 0 else min(static_sum, whole)
        static_scale = for_static / static_sum if static_sum > 0 else 0.0
        dynamic_scale = max(whole - for_static, 0.0) / max(dynamic_sum, 1.0)
        for child in children:
            child["subtree_quota"] = child["config_quota"] * (static_scale if child["is_static"] else dynamic_scale)
            given += child["subtree_quota"]
        group["quota"] = whole if allows_oversubscription and index != ROOT else max(whole - given, 0.0)
