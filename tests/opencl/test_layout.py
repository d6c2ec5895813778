"""The shim is made as any plugin's is, and its hand-written files stand in layers."""

import graphlib
import re

from xsched_opencl._shim import SHIM

FUNCTION = re.compile(r"(?m)^(?!static|typedef|enum|#)\w[\w *]*?\b(\w+)\([^;{]*\{")


def test_no_file_uses_one_that_uses_it():
    texts = {path.name: path.read_text() for path in SHIM.glob("*.c")}
    defined = {name: set(FUNCTION.findall(text)) for name, text in texts.items()}
    assert "make_twin" in defined["twin.c"]
    uses = {
        name: {other for other in texts if other != name and defined[other] & words}
        for name, text in texts.items()
        for words in [set(re.findall(r"\b(\w+)\(", text))]
    }
    assert "twin.c" in uses["launch.c"]
    graphlib.TopologicalSorter(uses).prepare()


def test_it_has_no_loop_of_its_own():
    text = "".join(path.read_text() for path in SHIM.glob("*.[ch]"))
    assert not re.search(
        "xs_engine_next_action|xs_engine_wait|xs_start_thread|pthread_create", text
    )
