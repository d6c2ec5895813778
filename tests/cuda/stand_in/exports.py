"""Writes the stand-in's exports from cuda.h, and its table of versions from cudaTypedefs.h."""

import re
from collections import defaultdict
from pathlib import Path

from xsched_autogen import parse_header

NVML = Path(__file__).with_name("nvml.c")
NVIDIA_SMI = Path(__file__).with_name("nvidia_smi.c")
SOURCES = sorted(set(Path(__file__).parent.glob("*.c")) - {NVML, NVIDIA_SMI})
NAME = re.compile(r"(\w+?)(?:_v(\d+))?(_ptsz|_ptds)?")


def versions(header, symbols):
    """For each name that cuGetProcAddress takes: its versions, each with its symbol."""
    numbers, variants = defaultdict(set), defaultdict(list)
    text = header.with_name("cudaTypedefs.h").read_text()
    for name, number, suffix in re.findall(r"\*PFN_(cu\w+?)_v(\d{4,})(_pt..)?\)", text):
        numbers[name, suffix].add(int(number))
    for symbol in sorted(symbols):
        name, _, suffix = NAME.fullmatch(symbol).groups("")
        variants[name, suffix].append(symbol)
    for (name, suffix), found in sorted(numbers.items()):
        pairs = zip(sorted(found, reverse=True), reversed(variants[name, suffix]), strict=False)
        yield from ((name, number, symbol) for number, symbol in sorted(pairs))


def export(function, implemented):
    name = function.name
    plain = re.sub("_pt(sz|ds)$", "", name)
    if plain in implemented:
        body = f"do_{plain}({function.arguments})"
    elif "hStream" in function.names and re.match("cuMem(cpy|set|Prefetch)|cuLaunchGrid", name):
        body = f'enqueue(hStream, (Command){{"{plain}", 2000}})'  # it only takes time
    else:
        body = "CUDA_ERROR_NOT_SUPPORTED"
    logged = [
        p for p in function.parameters if p.type.kind == "integer" and "ptr" not in str(p.type)
    ]
    formats = " %s" * ("symbol" in function.names) + " %lld" * len(logged)
    values = ["symbol"] * ("symbol" in function.names) + [f"(long long){p.name}" for p in logged]
    return f"""
        {function.declare(f"do_{plain}")};
        static {function.declare(f"hidden_{name}")} {{
            enter({", ".join([f'"{name}"', f'"{formats}"', *values])});
            return leave({body});
        }}
        __attribute__((visibility("default"))) {function.declare(name)} {{
            return hidden_{name}({function.arguments});
        }}"""


def write(header, output):
    """Returns the table of versions."""
    declared = parse_header(header, defines=["__CUDA_API_VERSION_INTERNAL"]).functions
    functions = {name: item for name, item in declared.items() if re.match("cu[A-Z]", name)}
    implemented = set(re.findall(r"do_(\w+)\(", "".join(map(Path.read_text, SOURCES))))
    table = list(versions(header, functions))
    lines = ['#include "driver.h"', *(f"#undef {name}" for name in functions)]
    lines += [export(function, implemented) for function in functions.values()]
    lines += ["const Entry entries[] = {"]
    for name, number, symbol in table:
        lines += [f'{{"{name}", {number}, {int("_pt" in symbol)}, {symbol}, hidden_{symbol}}},']
    output.write_text("\n".join([*lines, "{0}};\n"]))
    return table
