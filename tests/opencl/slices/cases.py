"""Kernels and ranges, drawn from a seed. A work-item that is lost or repeated changes `out`."""

import random
from dataclasses import dataclass
from pathlib import Path

# `rounds` makes a launch long, and leaves its results alone.
COMMON = """
#define MIX(h, value) ((h) * 16777619u ^ (uint)(value) ^ (uint)((ulong)(value) >> 32))
#define AT(d) (get_global_id(d) - get_global_offset(d))
#define PLACE ((AT(2) * get_global_size(1) + AT(1)) * get_global_size(0) + AT(0))
uint spin(uint rounds) {
    uint v = 1 + 2 * (uint)get_global_id(0);
    for (uint n = 0; n < rounds; n++) v = v * v * 5 + 2;
    return v == 0;
}
"""
BUILT_INS = ["global_id", "global_size", "global_offset"]
GROUP_BUILT_INS = [*BUILT_INS, "group_id", "num_groups", "local_id", "local_size"]
HEADERS = Path(__file__).with_name("headers")


@dataclass(frozen=True)
class Case:
    name: str
    source: str
    ranges: tuple
    """Each is a size, a local size and an offset."""
    options: tuple = ()


def kernel(body, before=""):
    return f"""{COMMON}{before}
kernel void k(global uint *out, uint rounds) {{
    size_t place = PLACE;
    uint h = out[place] + spin(rounds);
    {body}
    out[place] = h;
}}
"""


def ranges(rng, local, count=3, gives_local=True):
    """PoCL compiles a kernel anew for each local size, so these share one."""

    def draw(has_offset):
        most = [300, 17, 7][len(local) - 1]
        groups = [rng.randint(1, most) for _ in local]
        groups[rng.randrange(len(local))] += 8
        size = tuple(count * items for count, items in zip(groups, local, strict=True))
        offset = tuple(rng.choice([0, 1, rng.randrange(5000)]) for _ in local)
        return size, local if gives_local else None, offset if has_offset else None

    return tuple(draw(has_offset=number != 1) for number in range(count))


def branches(rng, built_ins):
    """Statements that put the built-ins where an optimizer may merge, hoist or narrow them."""

    def value():
        if rng.random() < 0.1:
            return "get_work_dim()"
        return f"get_{rng.choice(built_ins)}({rng.choice(['0', '0', '1', '1', '2', 'h % 3'])})"

    def statement():
        return rng.choice(
            [
                f"h = MIX(h, {value()});",
                f"h += (ushort){value()} + {value()} / {rng.randint(2, 99)};",
                f"h ^= {value()} < {rng.randrange(600)} ? {value()} : {value()} * 3;",
                f"if (rounds == ~0u) h += {value()}; else h += {value()};",
                f"if (h & {1 << rng.randrange(4)}) h = MIX(h, {value()}); else h += {value()};",
                f"for (uint d = 0; d < get_work_dim(); d++) h += get_{rng.choice(built_ins)}(d);",
            ]
        )

    return "\n".join(statement() for _ in range(rng.randint(2, 9)))


def generated(seed):
    rng = random.Random(seed)
    local = tuple(rng.choice([1, 2, 3, 4, 8]) for _ in range(1 + seed % 3))
    return Case(f"seed {seed}", kernel(branches(rng, GROUP_BUILT_INS)), ranges(rng, local))


EVERY_BUILT_IN = kernel(
    "h = MIX(h, get_work_dim());"
    + "".join(f"h = MIX(h, get_{name}({d}));" for name in GROUP_BUILT_INS for d in range(3))
)
SHUFFLE = kernel("""
    local uint tile[64];
    uint items = get_local_size(0) * get_local_size(1);
    uint me = get_local_id(1) * get_local_size(0) + get_local_id(0);
    for (uint step = 1; step < 4; step++) {
        tile[me] = MIX(h, get_group_id(step % 2));
        barrier(CLK_LOCAL_MEM_FENCE);
        h += tile[(me + step) % items];
        barrier(CLK_LOCAL_MEM_FENCE);
    }""")
REDUCTION = kernel(
    "local uint sums[256]; uint me = get_local_id(0); sums[me] = h;"
    + "".join(
        f"barrier(CLK_LOCAL_MEM_FENCE); if (me < {1 << n}) sums[me] += sums[me + {1 << n}];"
        for n in reversed(range(8))
    )
    + "if (me == 0) h = sums[0];"
)
HISTOGRAM = kernel("""
    global uint *bins = out + get_global_size(0) * get_global_size(1) * get_global_size(2);
    atomic_add(bins + h % 32, get_group_id(0) + get_num_groups(1));
    if (h & 1) atomic_max(bins + 32 + h % 32, (uint)get_global_id(1));""")
# PoCL 7.1 gets these wrong when its optimizer merges the two arms' calls.
BOTH_ARMS = kernel("""
    if (rounds == ~0u) h += get_local_size(0); else h += get_local_size(2);
    if (rounds == ~0u) h += get_local_id(0); else h += get_local_id(1);""")
INCLUDES = kernel(
    """
#ifdef ANOTHER_VENDOR
    asm volatile("mov.u32 %0, %%laneid;" : "=r"(h));
#endif
    h = MIX(h, outer(h % 3) + ASK(group, id)(0) + FROM_OPTION + __LINE__);""",
    before='#include "outer.h"\n#define ASK(a, b) get_##a##_##b\n',
)


TRICKS = [
    "#warning made from kernels/*.cl\n#undef get_group_id\n",
    "#define TEXT_(a) #a\n#define TEXT(a) TEXT_(a)\n#undef EXTRA\n"
    "#define EXTRA sizeof TEXT(get_global_id(0))\n",
    "#ifdef get_num_groups\n#undef EXTRA\n#define EXTRA 77\n#endif\n",
    "#define get_num_groups(d) 5\n",
    "#undef get_local_id\n#define get_local_id(d) 1\n",
    "#undef barrier\n#define barrier(flags) nonsense\n",
    "#define uint unsigned int\n",
    "#define if(test) if ((test) != 0)\n",
    "#define const\n#define long int\n",
    "#undef EXTRA\n#define EXTRA (__LINE__ + __COUNTER__ + sizeof __func__)\n",
    "#line 4000\n",
    "%:undef EXTRA\n%:define EXTRA get_gro\\\nup_id(0)\n",
    "#if 0\nit's /* not \" closed\n*/\n#endif\n",
    "// a comment that goes on \\\n#error hidden\n",
    "#ifndef k\n#undef EXTRA\n#define EXTRA 9\n#endif\n",
    '_Pragma("OPENCL FP_CONTRACT OFF")\n',
]
ENDINGS = [
    "",
    "#define k gone",
    "#define uint float\r\n#define void int",
    "// last \\",
    "#undef PLACE",
]


def tricky(seed):
    """A source that a reader other than the compiler would get wrong."""
    rng = random.Random(seed)
    before = "#define EXTRA 1\n" + "".join(rng.sample(TRICKS, rng.randint(2, 6)))
    source = kernel(branches(rng, GROUP_BUILT_INS) + "h += EXTRA;", before) + rng.choice(ENDINGS)
    return Case(f"tricks {seed}", source, ranges(rng, (4, 2), 1), ("-w",))


def with_barriers(seed):
    """Barriers in loops and conditions, early returns, and mostly local memory."""
    rng = random.Random(seed)

    def share():
        if seed % 3 == 2:
            return f"barrier(CLK_GLOBAL_MEM_FENCE); h = MIX(h, me + {rng.randint(1, 9)});"
        return (
            "tile[me] = h; barrier(CLK_LOCAL_MEM_FENCE);"
            f"h = MIX(h, tile[(me + {rng.randint(1, 9)}) % items]); barrier(CLK_LOCAL_MEM_FENCE);"
        )

    def statement(depth=0):
        inner = lambda: " ".join(statement(depth + 1) for _ in range(rng.randint(1, 2)))  # noqa: E731
        choices = [share, share, lambda: f"if (me & {rng.randint(1, 3)}) h += {rng.randrange(99)};"]
        if depth < 2:
            choices += [
                lambda: (
                    f"for (uint n = 0; n < {rng.randint(1, 3)} + (rounds == ~0u); n++) "
                    f"{{ {inner()} }}"
                ),
                lambda: f"if (get_group_id(0) & {rng.randint(1, 3)}) {{ {inner()} }}",
            ]
        return rng.choice(choices)()

    body = "local uint tile[64]; uint items = get_local_size(0), me = get_local_id(0);"
    body += rng.choice(["", "if (get_group_id(0) % 5 == 1) return;"])
    body += "\n".join(statement() for _ in range(rng.randint(1, 3)))
    body += rng.choice(["", "if (me & 1) return;"])
    return Case(f"barriers {seed}", kernel(body), ranges(rng, (rng.choice([4, 16, 64]),), 1))


SOME_LOOP = f"""{COMMON}
kernel void k(global uint *out, uint rounds) {{
    int i = get_global_id(0);
    out[i] += spin(rounds);
    if (i >= 100) return;
    for (int a = 0; a < (int)(rounds >> 31) + 3; a++)
        if (i % 5 == 0)
            for (int b = 0; b < i / 5; b++) out[i] = out[i] * 3 + a + b + 1;
}}
"""


def chosen():
    rng = random.Random(0)
    lines, planes, boxes = (ranges(rng, local) for local in [(8,), (4, 2), (2, 3, 2)])
    options = ("-I", str(HEADERS), "-DFROM_OPTION=get_global_size(1)")
    without_groups = kernel(branches(rng, BUILT_INS))
    unchosen = [ranges(rng, local, 1, gives_local=False)[0] for local in [(64,), (8, 8, 2)]]
    return [
        Case("every built-in", EVERY_BUILT_IN, lines + planes + boxes),
        Case("no local size", without_groups, tuple(unchosen)),
        Case("local memory and barriers", SHUFFLE, planes[:1]),
        Case("a reduction too large to be inlined", REDUCTION, (((2304,), (256,), None),)),
        Case("one built-in in both arms", BOTH_ARMS, boxes[:1]),
        Case("atomics", HISTOGRAM, planes[:1]),
        Case("loops that only some work-items enter", SOME_LOOP, (((128,), (8,), None),)),
        Case("includes and macros", INCLUDES, boxes[:1], options),
    ]
