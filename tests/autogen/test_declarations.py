import cffi
import pytest
from xsched_autogen import AutogenError, declarations

HEADER = """
#include <stdint.h>
typedef struct Hidden *Handle;
typedef struct Shown *Pointer;
typedef enum Kind { SMALL = 1, LARGE = SMALL << 4 } Kind;
struct Shown { struct Shown *next; Kind kind; uint8_t id[16]; };
typedef struct { double unused; } Unused;
#define VERSION(major) ((uint32_t)(major) << 22)
#define FIRST VERSION(1)
#define open_it open_it_v2
int open_it(Pointer about, Handle *made) __attribute__((nonnull));
"""


def test_a_function_brings_its_types_and_no_others(tmp_path):
    (header := tmp_path / "api.h").write_text(HEADER)
    text = declarations(header, ["open_it_v2", "FIRST"])
    (ffi := cffi.FFI()).cdef(text)
    assert (ffi.dlopen(None).FIRST, ffi.dlopen(None).LARGE) == (1 << 22, 16)
    assert (ffi.typeof("Handle").kind, ffi.sizeof("struct Shown")) == ("primitive", 32)
    assert "Unused" not in text
    with pytest.raises(AutogenError, match="does not declare close_it"):
        declarations(header, ["close_it"])
