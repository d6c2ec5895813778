"""The host's utility modules, and pyxrt."""

import json
import pickle

import numpy as np
import pytest
from xsched_npu_sim import DeviceError, pyxrt, toolchain
from xsched_npu_sim.aie.utils import ml, test, xrt
from xsched_npu_sim.aie.utils.trace import events

from tests.npu.support import example


@pytest.fixture
def files(tmp_path):
    def save(*design):
        toolchain.save(example(*design), tmp_path)
        return tmp_path / "final.xclbin", tmp_path / "insts.txt"

    return save


def test_event_ids():
    enums = events
    assert enums.PLEvent is enums.ShimTileEvent
    assert (enums.CoreEvent.PORT_TLAST_7, enums.CoreEvent.INSTR_LOCK_RELEASE_REQ) == (105, 45)
    assert (enums.MemEvent.DMA_MM2S_1_MEMORY_STARVATION, enums.MemEvent.LOCK_7_REL) == (42, 74)
    assert (enums.PLEvent.DMA_S2MM_1_STREAM_STARVATION, enums.PLEvent.BROADCAST_A_15) == (31, 125)
    assert enums.MemTileEvent.DMA_MM2S_SEL0_START_TASK == 23
    assert enums.MemTileEvent.LOCK_SEL1_REL == 52
    assert (enums.MemEvent.GROUP_MEMORY_CONFLICT, enums.PLEvent.GROUP_LOCK) == (76, 38)


def test_the_default_arguments():
    options = vars(test.parse_args(["-x", "a", "-k", "b", "--warmup", "2", "--verify", "False"]))
    assert options.pop("npu_kernel").xclbin_path == "a"
    assert options == {
        "trace_after_output": False,
        "ddr_id": 4,
        "enable_ctrl_pkts": False,
        "xclbin": "a",
        "kernel": "b",
        "instr": "instr.txt",
        "verbosity": 0,
        "verify": False,
        "iters": 1,
        "warmup_iters": 2,
        "trace_size": 0,
        "trace_file": "trace.txt",
        "in1_size": 0,
        "in2_size": 0,
        "out_size": 0,
    }


def test_a_script_may_take_the_size_options_or_declare_them_again():
    words = ["-x", "a", "-k", "b", "-i", "c", "-i1s", "64", "--out-size", "32"]
    parser = test.create_default_argparser()
    options = parser.parse_args(words)
    assert (options.instr, options.in1_size, options.out_size) == ("c", "64", "32")
    parser.add_argument("-i1s", "--in1_size", type=int)
    assert parser.parse_args(words).in1_size == 64


@pytest.mark.parametrize(
    ("name", "last", "reserved"),
    [
        ("CoreEvent", 127, {54}),
        ("MemEvent", 127, {13, 14, 85, 103, 104, 105}),
        ("ShimTileEvent", 127, set()),
        ("MemTileEvent", 160, set()),
    ],
)
def test_every_event_id_has_one_name(name, last, reserved):
    members = getattr(events, name).__members__
    assert sorted(members.values()) == sorted(set(range(last + 1)) - reserved)


def test_an_application_runs_again_and_again(files):
    app = xrt.AIE_Application(*files("add_one/design.py"))
    for group in (3, 5):
        app.register_buffer(group, shape=(6, 8), dtype=np.int32)
    values = np.arange(48, dtype=np.int32).reshape(8, 6).T
    for _ in range(3):
        values = xrt.execute(app, values)
    assert values.tolist() == (np.arange(48).reshape(8, 6).T + 3).tolist()
    app.buffers[3].write(np.int32([100]), offset=4)
    assert app.call().wait() == pyxrt.ert_cmd_state.ERT_CMD_STATE_COMPLETED
    assert app.buffers[5].read()[0, :3].tolist() == [3, 101, 15]
    with pytest.raises(DeviceError, match="do not fit"):
        app.buffers[3].write(np.zeros(48, np.int64))


def test_a_failed_run_raises_or_reports_its_cause(files, caplog):
    app = xrt.setup_aie(*files("add_one/design.py"), 48, np.int32, None, None, 47, np.int32)
    with pytest.raises(xrt.AIE_Application_Error, match="reaches byte 192 of host buffer 1"):
        app.run()
    assert app.call().wait() == pyxrt.ert_cmd_state.ERT_CMD_STATE_ERROR
    assert "reaches byte 192" in caplog.text
    with pytest.raises(xrt.AIE_Application_Error, match="kernel is MLIR_AIE, not 'other'"):
        xrt.AIE_Application(*files("add_one/design.py"), "other")


def test_a_whole_host_test_reports_a_full_trace(files, tmp_path, caplog):
    xclbin, insts = files("vector_scale/design.py")
    words = f"-x {xclbin} -i {insts} -k MLIR_AIE -t 64 --trace_file {tmp_path}/trace.txt".split()
    values, types = np.arange(4096, dtype=np.int16), (np.int16, np.int32, np.int16)
    given = (*types, values, np.int32([2]), None, 4096, 1, 4096)
    assert xrt.setup_and_run_aie(*given, values * 2, test.parse_args(words), True) == 0
    assert xrt.setup_and_run_aie(*given, values * 3, test.parse_args(words), True) == 1
    assert "the trace buffer is full at 64 bytes" in caplog.text
    assert (tmp_path / "trace.txt").read_text().split()[::8] == ["80220000"] * 2


def test_a_mapped_buffer_outlives_its_python_objects(files):
    device = pyxrt.device(0)
    device.register_xclbin(pyxrt.xclbin(files("add_one/design.py")[0]))
    mapped = np.frombuffer(pyxrt.bo(device, 4096, pyxrt.bo.host_only, 3).map(), np.int32)
    del device
    mapped[:] = 7
    assert mapped.sum() == 7 * 1024


def test_the_csv_logger_appends_under_an_existing_header(tmp_path):
    path = tmp_path / "log.csv"
    with ml.CSVLogger(path, sep=";") as log:
        log.append({"a": 1, "b": "x;y"})
    path.write_bytes(path.read_bytes().strip())
    with ml.CSVLogger(path, sep=";") as log:
        log.append({"b": 2})
        with pytest.raises(ValueError, match="already has"):
            log.set_columns(["c"])
    assert path.read_text().splitlines() == ["a;b", '1;"x;y"', "-;2"]


def test_labels_and_pickles(tmp_path):
    (tmp_path / "labels.json").write_text(json.dumps({"1": "dog", "0": "cat", "2": "fox"}))
    assert ml.load_class_label(tmp_path / "labels.json", 2) == ["cat", "dog"]
    with pytest.raises(ValueError, match="no label for class '3'"):
        ml.load_class_label(tmp_path / "labels.json", 4)
    (tmp_path / "batch").write_bytes(pickle.SHORT_BINSTRING + b"\x01\xe9" + pickle.STOP)
    assert ml.unpickle(tmp_path / "batch") == "é"


def test_batch_norm_scales_each_output_channel_in_place():
    weights = np.ones((2, 3, 1, 1), np.float32)
    fused = ml.fuse_single_conv_bn_pair(None, np.array([4, 1]), np.array([7, -2.5]), None, weights)
    assert fused is weights
    assert weights.reshape(2, 3).tolist() == [[3] * 3, [-2] * 3]


def test_the_data_shaper_blocks_pads_and_inverts():
    shaper, image = ml.DataShaper(), np.arange(16 * 3 * 5).reshape(16, 3, 5)
    packed = shaper.reorder_mat(image, "YCXC8", "CYX")
    assert packed.reshape(3, 2, 5, 8)[2, 1, 4, 3] == image[11, 2, 4]
    restored = shaper.reorder_mat(packed.reshape(image.shape), "YCXC8", "CYX", inverse=True)
    assert restored.tolist() == image.ravel().tolist()
    assert shaper.reorder_mat(np.array([[1, 2, 3], [4, 5, 6]]), "CRC2").tolist() == [
        *(1, 2, 4, 5, 3, 0, 6, 0)
    ]
    for order in ("YC", "YCXZ", "YCXC0", "YXC8"):
        with pytest.raises(ValueError, match=order):
            shaper.reorder_mat(image, order, "CYX")
