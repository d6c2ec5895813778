import json
import os
import re
from pathlib import Path

from benchmarks.yardstick.contend import LIBRARIES, compile_program
from tests.support import ROOT, run

HERE = Path(__file__).parent
YARDSTICK = ROOT / "benchmarks" / "yardstick"
VALIDATION = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT:"
    "VALIDATION_CHECK_ENABLE_SYNCHRONIZATION_VALIDATION_QUEUE_SUBMIT",
}


def complaints(output):
    return set(re.findall(r"Validation \w+: \[ (\S+) \]", output))


def lavapipe():
    return Path(f"/usr/share/vulkan/icd.d/lvp_icd.{os.uname().machine}.json")


def driver(manifest):
    """The variables that choose one driver, under old loaders and new. The colon is for ncnn."""
    return dict.fromkeys(("VK_DRIVER_FILES", "VK_ICD_FILENAMES"), f"{manifest}:")


def build(source, folder, *flags):
    return compile_program(source, folder, "-O1", *flags, LIBRARIES["vulkan"])


def build_gpulike(folder, below=None):
    library, manifest = folder / "libgpulike.so", json.loads((below or lavapipe()).read_text())
    real = f"-DLAVAPIPE={json.dumps(manifest['ICD']['library_path'])}"
    run("cc", "-shared", "-fPIC", "-pthread", real, "-o", library, HERE / "gpulike.c")
    manifest["ICD"]["library_path"] = str(library)
    (folder / "gpulike.json").write_text(json.dumps(manifest))
    return folder / "gpulike.json"
