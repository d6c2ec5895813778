"""Asks the driver for every function, by each version and flag, and prints what it gives.

An address is printed as the name of its export, whether it is the driver's own or what `dlsym`
gives for that name. So a shim changes nothing here, as long as it hands out the right functions.
The last line has the exports that were given at their own address, and so go round any shim.
"""

import ctypes
import itertools
import re
from pathlib import Path

from elftools.elf.elffile import ELFFile
from xsched_cuda._locate import SONAME, find_header

FLAGS = (0, 1, 2, 3)  # the default, the legacy stream, the per-thread stream, and a mistake


def own_addresses() -> dict[int, str]:
    """Reads the exports from the driver's file, where no shim has changed them."""
    maps = Path("/proc/self/maps").read_text()
    base, path = re.search(r"(?m)^(\w+)-.* (/.*/libcuda\.so[.\d]*)$", maps).groups()
    with open(path, "rb") as file:
        symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
        return {
            int(base, 16) + symbol["st_value"]: symbol.name
            for symbol in symbols
            if re.match("cu[A-Z]", symbol.name) and symbol["st_value"]
        }


def look_up(driver, way: str, name: str, version: int, flags: int) -> tuple[int, int, int]:
    address, verdict = ctypes.c_size_t(), ctypes.c_int(-1)
    arguments = name.encode(), ctypes.byref(address), version, ctypes.c_uint64(flags)
    status = getattr(driver, way)(*arguments, ctypes.byref(verdict))
    return status, verdict.value, address.value


def main() -> None:
    driver = ctypes.CDLL(SONAME)
    own = own_addresses()
    by_dlsym = {ctypes.cast(driver[name], ctypes.c_void_p).value: name for name in own.values()}
    exports = {0: "none"} | own | by_dlsym
    stems = {re.sub(r"(_v\d+)?(_pt..)?$", "", name) for name in own.values()}
    typedefs = find_header().with_name("cudaTypedefs.h").read_text()
    versions = {int(number) for number in re.findall(r"PFN_cu\w+?_v(\d{4,})", typedefs)}
    versions = sorted({0, *versions, 99000})

    round_the_shim = set()
    names = sorted({*stems, *own.values(), "cuNothing"})
    for way, name in itertools.product(["cuGetProcAddress", "cuGetProcAddress_v2"], names):
        for flags in FLAGS:
            answers = [look_up(driver, way, name, version, flags) for version in versions]
            round_the_shim |= {own[address] for *_, address in answers if address in own}
            words = [f"{a},{b},{exports.get(address, 'unexported')}" for a, b, address in answers]
            runs = [f"{len(list(same))}x{word}" for word, same in itertools.groupby(words)]
            print(way, name, flags, *runs)
    print(*sorted(round_the_shim))


if __name__ == "__main__":
    main()
