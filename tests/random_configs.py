"""Random configs that bear on a job's way to its slot. They are synthetic."""

HALVES = "SLOT_TYPE_1 = 50%\nSLOT_TYPE_1_PARTITIONABLE = true\nNUM_SLOTS_TYPE_1 = 2\n"
MIXED = """
SLOT_TYPE_1 = cpus=4, memory=5000
SLOT_TYPE_1_PARTITIONABLE = true
NUM_SLOTS_TYPE_1 = 1
SLOT_TYPE_2 = cpus=2, memory=3000
SLOT_TYPE_2_PARTITIONABLE = false
NUM_SLOTS_TYPE_2 = 1
"""
CONDITIONS = (
    *("true", "true", "JobStatus == 1", 'Owner != "root"', 'Owner == "ua"', "RequestMemory > {size}"),
    *("RequestCpus > 1", "Tier =?= 2", "Tier is undefined", "JobUniverse == 5 && RequestMemory < {size}"),
)
COMMANDS = (
    *(
        "SET RequestMemory {size}",
        "EVALSET RequestMemory quantize(RequestMemory, {step})",
        "EVALSET RequestCpus {cores}",
    ),
    *("SET RequestMemory max({{$(MY.RequestMemory), {size}}})", "EVALSET RequestMemory min({{RequestMemory, {size}}})"),
    *("EVALSET RequestMemory RequestMemory * 3 / 2", "DEFAULT Tier 2", "DEFAULT RequestMemory {size}", "SET Tier 1"),
    "EVALSET RequestCpus max({{RequestCpus, RequestMemory / 2048}})",
    "COPY RequestMemory Asked\nSET RequestMemory Asked + {step}",
    "EVALMACRO twice 2 * RequestMemory\nSET RequestMemory $(twice)",
)
LINES = {
    "JOB_DEFAULT_REQUESTMEMORY": (0.5, ("{size}", "2GB", "RequestCpus * {step}", "MemoryUsage ?: {size}")),
    "JOB_DEFAULT_REQUESTGPUS": (0.06, ("1", "0")),
    "MODIFY_REQUEST_EXPR_REQUESTCPUS": (0.3, ("quantize(RequestCpus, {{{cores}}})", "max({{RequestCpus, 2}})")),
    "MODIFY_REQUEST_EXPR_REQUESTMEMORY": (
        0.6,
        (
            *(
                "quantize(RequestMemory, {{{step}}})",
                "quantize(RequestMemory, {{512, 2048, 4096}})",
                "RequestMemory + {step}",
            ),
            *("max({{RequestMemory, {size}}})", "min({{RequestMemory, {size}}})", "ceiling(RequestMemory * 1.25)"),
            *("quantize(RequestMemory, {{RequestCpus * {step}}})", "quantize(RequestMemory, {{TotalSlotMemory / 8}})"),
        ),
    ),
    "MUST_MODIFY_REQUEST_EXPRS": (0.15, ("true",)),
    "START": (
        0.4,
        (
            *("TARGET.RequestMemory <= {size}", "TARGET.RequestMemory >= {step}", "RequestCpus <= {cores}"),
            *('Owner != "ub"', 'Owner == "root" || RequestMemory < {size}', "MY.Memory >= 1500"),
            "RequestMemory <= RequestCpus * 2048",
        ),
    ),
    "APPEND_REQUIREMENTS": (0.1, ("TARGET.TotalMemory > 2 * RequestMemory", "RequestMemory != {size}")),
    "SUBMIT_REQUIREMENT_NAMES = Most\nSUBMIT_REQUIREMENT_Most": (0.12, ("RequestMemory <= {size}", 'Owner != "ub"')),
    "CONSUMPTION_POLICY = true\nCONSUMPTION_MEMORY": (
        0.2,
        ("quantize(TARGET.RequestMemory, {{{step}}})", "{size}", "max({{TARGET.RequestMemory, {size}}})"),
    ),
    "CONSUMPTION_CPUS": (0.3, ("{cores}", "quantize(TARGET.RequestCpus, {{2}})")),
}
SUBMIT_ATTRS = (
    *("RequestMemory = {size}\nSUBMIT_ATTRS = +RequestMemory", "RequestMemory = {size}\nSUBMIT_ATTRS = RequestMemory"),
    *("RequestCpus = {cores}\nSUBMIT_ATTRS = +RequestCpus", "Tier = 2\nSUBMIT_ATTRS = Tier"),
)


def drawn_config(draw):
    def one_of(texts):
        size, step = draw.choice([512, 1000, 3000, 4096, 6000]), draw.choice([100, 250, 1024, 2048])
        return draw.choice(texts).format(size=size, step=step, cores=draw.choice([2, 3, 4]))

    lines = [f"{knob} = {one_of(texts)}" for knob, (chance, texts) in LINES.items() if draw.random() < chance]
    names = ["A", "B"][: draw.choice([0, 1, 1, 2])]
    for name in names:
        lines += [f"JOB_TRANSFORM_{name} @=end", f"REQUIREMENTS {one_of(CONDITIONS)}", one_of(COMMANDS), "@end"]
    if draw.random() < 0.3:
        lines.append(one_of(SUBMIT_ATTRS))
    if draw.random() < 0.1:
        lines.append("use FEATURE : StaticSlots")
    return "\n".join([*lines, f"JOB_TRANSFORM_NAMES = {' '.join(names)}"])
