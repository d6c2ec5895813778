"""Real programs give the same output scheduled as bare."""

import hashlib
import re
import sys
from pathlib import Path

import pytest

from tests.clients.support import MARKS

pytestmark = MARKS

# Each has the pixel format that it takes, and a graph from uploaded frames.
FILTERS = {
    "avgblur": ("yuv420p", "avgblur_opencl=3"),
    "boxblur": ("yuv420p", "boxblur_opencl=2:2"),
    "colorkey": ("rgba", "colorkey_opencl=green:0.3:0.1"),
    "convolution": ("yuv420p", "convolution_opencl=0 -1 0 -1 5 -1 0 -1 0"),
    "deshake": ("yuv420p", "deshake_opencl"),
    "dilation": ("yuv420p", "dilation_opencl"),
    "erosion": ("yuv420p", "erosion_opencl"),
    "nlmeans": ("yuv420p", "nlmeans_opencl=s=5:p=3:r=5"),
    "overlay": ("yuv420p", "split[a][b];[b]transpose_opencl[c];[a][c]overlay_opencl=16:16"),
    "pad": ("yuv420p", "pad_opencl=352:288:8:8:red"),
    "prewitt": ("yuv420p", "prewitt_opencl"),
    "roberts": ("yuv420p", "roberts_opencl"),
    "sobel": ("yuv420p", "sobel_opencl"),
    "transpose": ("yuv420p", "transpose_opencl"),
    "unsharp": ("yuv420p", "unsharp_opencl"),
    "xfade": ("yuv420p", "split[a][b];[b]sobel_opencl[c];[a][c]xfade_opencl=duration=0.2"),
}


@pytest.fixture(scope="session")
def expected(bare):
    """Runs a command bare, once for all modes."""
    outcomes = {}

    def outcome_of(*command, **variables):
        if command not in outcomes:
            outcomes[command] = bare(*command, **variables)
        return outcomes[command]

    return outcome_of


@pytest.mark.parametrize("name", FILTERS)
def test_ffmpeg(scheduled, expected, name):
    pixels, graph = FILTERS[name]
    command = [
        *["ffmpeg", "-v", "error", "-init_hw_device", "opencl=cl:0.0", "-filter_hw_device", "cl"],
        *["-f", "lavfi", "-i", "testsrc2=size=320x240:rate=25:duration=0.4", "-filter_complex"],
        f"format={pixels},hwupload,{graph},hwdownload,format={pixels}",
        *["-f", "framemd5", "-"],
    ]
    reference = expected(*command)
    if reference.status:
        pytest.skip(f"it fails on the bare driver: {reference.stderr[:200]}")
    outcome = scheduled(*command)
    assert re.search(r"(?m)^0,.*[0-9a-f]{32}$", reference.stdout)
    assert (outcome.status, outcome.stdout) == (0, reference.stdout), outcome
    if scheduled.slices_always:
        assert outcome.total("launches_sliced"), outcome


def test_tinygrad(scheduled, expected, tmp_path):
    command = [sys.executable, Path(__file__).with_name("tinygrad_program.py")]
    reference = expected(*command, DEV="CL")
    assert reference.status == 0, reference
    # The second run compiles nothing, and loads the binaries that the first saved.
    for _ in range(2):
        outcome = scheduled(*command, DEV="CL", CACHEDB=tmp_path / "binaries.db")
        assert (outcome.status, outcome.stdout) == (0, reference.stdout), outcome
        if scheduled.slices_always:
            assert outcome.total("launches_sliced") > outcome.total("launches_whole"), outcome


def test_hashcat(scheduled, tmp_path):
    """The words lie at the start, in the middle and at the end of the space that it searches."""
    words = {hashlib.md5(word.encode()).hexdigest(): word for word in ["aaaaa", "queue", "zzzzz"]}
    (tmp_path / "digests").write_text("\n".join(words))
    outcome = scheduled(
        *["hashcat", "--hash-type=0", "--attack-mode=3", "--optimized-kernel-enable", "--force"],
        *["--quiet", "--potfile-disable", "--restore-disable", "--logfile-disable"],
        *[tmp_path / "digests", "?l" * 5],
    )
    assert outcome.status == 0, outcome
    assert dict(re.findall(r"(?m)^(\w{32}):(\w+)$", outcome.stdout)) == words
    assert outcome.total("commands_completed"), outcome


def test_clinfo(scheduled, expected):
    """Memory sizes follow what is free at the moment."""

    def steady_lines(outcome):
        assert outcome.status == 0, outcome
        return [line for line in outcome.stdout.splitlines() if not re.search("MEM|BUFFER", line)]

    assert steady_lines(scheduled("clinfo", "--raw")) == steady_lines(expected("clinfo", "--raw"))


@pytest.mark.parametrize("part", ["global-bandwidth", "compute-sp", "kernel-latency"])
def test_clpeak(scheduled, part):
    """It checks no results, but it times launches by their events."""
    outcome = scheduled("clpeak", "--use-event-timer", f"--{part}")
    figures = re.findall(r"(?m)(?:float\d*|latency) +: (\S+)", outcome.stdout)
    assert outcome.status == 0, outcome
    assert len(figures) == (1 if part == "kernel-latency" else 5), outcome
    assert all(0 < float(figure) < float("inf") for figure in figures), outcome
    assert outcome.total("commands_completed"), outcome
