"""Seeded synthetic configs. None names a program, and no macro leads back to itself."""

import random

NAMES = ["A", "B", "C", "D", "E", "F"]
_PLAIN = ["1", "0", "7", "-3", "2.5", "1 + 2", "3 > 2", "true", "No", "abc def", '"q"', "a,b,c", "/x/y/z.tar.gz", ""]
_MACROS = """$(@) $(@:9) $(@:$(@)) $(@:(1+1)) $(@:1+1) $$(@) $(SIZE_$(@)) $INT(@) $INT(@,%03d) $INT(@,%x)
$REAL(@) $REAL(@,%.2f) $REAL(@,%g) $STRING(@) $STRING(@,%5s) $EVAL(@) $SUBSTR(@,1) $SUBSTR(@,-2) $SUBSTR(@,1,-1)
$SUBSTR(@,0,2) $CHOICE(1,u,v) $CHOICE(0,@) $CHOICE(@,u,v) $Fn(@) $Fx(@) $Fp(@) $Fnx(@) $Fd(@) $Fddb(@) $Fq(@) $Fxb(@)
$Fdn(@) $Fqa(@) $Fpb(@) $BASENAME(@) $BASENAME(@,.gz) $DIRNAME(@) $ENV(NOT_SET) $ENV(NOT_SET:4) $RANDOM_CHOICE(5,5)
$RANDOM_INTEGER(3,3) $int(@) $(SUBSYSTEM) $(HOUR)"""
_CONDITIONS = """true;no;0;0.5;T;$(@);! $(@);!$(@:1);defined @;! defined @;defined $(@);$INT(@);$(IsStartd);
version >= 8.8;version < 25.7.2;version == 25.7;version != 25.7.1;version=25.7;
defined use POLICY:Desktop;defined use ROLE:Nope"""
_TEMPLATES = [
    "ROLE : Execute Submit",
    "feature:PartitionableSlot(2, cpus=8, mem=50%)",
    "FEATURE : StaticSlots( 3 ,4 ), GPUs",
    "POLICY : Preempt_If(F)",
    "POLICY : Want_Hold_If (F, 3, too big, by far)",
    "POLICY : Hold_If_Memory_Exceeded",
]


def random_config(seed):
    rng = random.Random(seed)

    def filled(pattern, names):
        return "".join(rng.choice(names) if character == "@" else character for character in pattern)

    def assignment():
        index = rng.randrange(len(NAMES))
        name, later = NAMES[index], [*NAMES[index + 1 :], "UNSET"]
        choices = [rng.choice(_PLAIN), rng.choice(_PLAIN), filled(rng.choice(_MACROS.split()), later), f"$({name})"]
        parts = rng.choices(choices, [2, 2, 4, 1], k=rng.choice([1, 1, 2]))
        name = rng.choice([name, name, name, name.lower(), f"STARTD.{name}", f"SCHEDD.{name}"])
        plain = f"{name} = {' '.join(parts)}"
        other_forms = [f"{name}:{parts[0]}", f"{name} = {parts[0]} \\\n# aside \\\n  {parts[-1]}"]
        return rng.choice([plain] * 5 + other_forms + [f"{name} @=end\n {parts[0]}\n\n# aside\n{parts[-1]}\n@end"])

    def block(depth):
        lines = []
        for _ in range(rng.randint(1, 7 - 2 * depth)):
            kind = rng.random()
            if kind < 0.15 and depth < 2:
                for word in ["if", *rng.choice([[], ["elif"]])]:
                    lines += [f"{word} {filled(rng.choice(_CONDITIONS.split(';')).strip(), NAMES)}", *block(depth + 1)]
                lines += [*rng.choice([[], ["else", *block(depth + 1)]]), "endif"]
            else:
                lines.append(f"use {rng.choice(_TEMPLATES)}" if kind > 0.94 else assignment())
        return lines

    return "\n".join(["SIZE_1 = 64", *block(0), ""])
