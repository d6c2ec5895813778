"""Small, whole programs that holding or preempting could harm. The top of each says what is right.

Each script starts a server of its own, and exits with 0 if all is well.
"""

import os
from pathlib import Path

import pytest

from tests.clients.support import FETCHED
from tests.support import ROOT, run
from tests.vulkan.support import lavapipe

pytestmark = pytest.mark.long

CURRENT_LAVAPIPE = ROOT / "build/lavapipe/share/vulkan/icd.d" / lavapipe().name
INTEL = FETCHED / f"intel-gpu/usr/lib/{os.uname().machine}-linux-gnu/intel-opencl/libigdrcl.so"
MARKS = {
    "opencl-unheeded-stop-is-not-charged": pytest.mark.soak,  # it measures shares of time
    "vulkan-robustness-keeps-a-dispatch-whole": pytest.mark.skipif(
        not CURRENT_LAVAPIPE.exists(), reason="it needs conda-forge's lavapipe"
    ),
}
SCRIPTS = [
    pytest.param(path, id=path.stem, marks=MARKS.get(path.stem, ()))
    for path in sorted(Path(__file__).parent.glob("*.sh"))
]


@pytest.mark.parametrize("script", SCRIPTS)
def test_it_is_unharmed(script, monkeypatch):
    monkeypatch.delenv("VK_DRIVER_FILES")
    monkeypatch.setenv("LAVAPIPE", str(CURRENT_LAVAPIPE))
    monkeypatch.setenv("INTEL_ICD", str(INTEL))
    run(script, input="")
