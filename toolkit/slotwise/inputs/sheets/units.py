"""The units that people write beside memory and time."""

MIB_PER_UNIT = {
    **{
        prefix + ending: 1024.0 ** (power - 1)  # By powers of 1024, as in HTCondor.
        for power, prefix in enumerate("kmgt")
        for ending in ("", "b", "ib", "i", "o", "byte", "bytes")
    },
    **dict.fromkeys(["b", "byte", "bytes"], 1024.0**-2),
    **{f"{prefix}bytes": 1024.0 ** (power - 1) for power, prefix in enumerate(["kilo", "mega", "giga", "tera"])},
}
KIB_PER_UNIT = {unit: 1024 * size for unit, size in MIB_PER_UNIT.items()}
SECONDS_PER_UNIT = {
    unit: seconds
    for units, seconds in {
        "ms msec millisecond milliseconds": 0.001,
        "s sec secs second seconds": 1.0,
        "m min mins minute minutes": 60.0,
        "h hr hrs hour hours": 3600.0,
        "d day days": 86400.0,
        "w week weeks": 604800.0,
    }.items()
    for unit in units.split()
}
COUNTED_THINGS = dict.fromkeys(
    ["core", "cores", "cpu", "cpus", "vcpu", "vcpus", "gpu", "gpus", "node", "nodes", "machines", "x"], 1.0
)
UNITS = {
    "memory": MIB_PER_UNIT,
    "disk": KIB_PER_UNIT,
    "duration": SECONDS_PER_UNIT,
    "moment": SECONDS_PER_UNIT,
    "count": COUNTED_THINGS,
}
"""For each measure, what one of each unit is in the tables' own."""
