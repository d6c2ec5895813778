"""Stalls and DRAM traffic.

scalesim_memory.csv has random layers and configs, and what SCALE-Sim 3.0.0 reported for each. `kb`
and `bandwidths` are those of the input, filter and output buffers. No bandwidths means CALC.
"""

import csv
import json
from pathlib import Path

import pytest
from xsched_systolic_sim import (
    Buffers,
    Product,
    SystolicError,
    TooLargeError,
    Traffic,
    count_traffic,
    read_buffers,
    read_topology,
)

ARRAY = "[architecture_presets]\nArrayHeight: 8\nArrayWidth: 4\nDataflow: ws\n"
SIZES = "IfmapSramSzkB: 1\nFilterSramSzkB: 2\nOfmapSramSzkB: 3\n"
USER = "[run_presets]\nInterfaceBandwidth: USER\n"
BANKS = "[layout]\nIfmapSRAMBankBandwidth: 5\nFilterSRAMBankBandwidth: 6\n"


def saved(tmp_path, text, name="scale.cfg"):
    (tmp_path / name).write_text(text)
    return tmp_path / name


@pytest.mark.parametrize("dataflow", ["os", "ws", "is"])
def test_stalls_and_traffic_equal_scalesims(tmp_path, dataflow):
    with Path(__file__).with_name("scalesim_memory.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["dataflow"] == dataflow]
    assert len(rows) >= 30
    assert sum(row["stall_cycles"] != "0" for row in rows) >= 10
    for row in rows:
        (layer,) = read_topology(saved(tmp_path, f"L {row['layer']}", "layer.csv"))
        array = int(row["rows"]), int(row["cols"]), dataflow
        buffers = Buffers(*map(int, f"{row['kb']} {row['bandwidths']}".split()))
        traffic = count_traffic(layer, *array, buffers)
        assert traffic == tuple(int(row[name]) for name in Traffic._fields), row
        assert layer.compute_cycles(*array) + traffic.stall_cycles == int(row["total_cycles"])


def test_large_buffers_read_each_word_once(rng):
    for dataflow in ["os", "ws", "is"] * 30:
        m, n, k, rows, cols = rng.integers(1, 70, 5).tolist()
        traffic = count_traffic(
            Product("", m, n, k, count=3), rows, cols, dataflow, Buffers(*[999] * 3)
        )
        partial_sums = 1 if dataflow == "os" else -(-k // rows)
        assert traffic == (0, 3 * m * k, 3 * k * n, 3 * m * n * partial_sums)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (ARRAY, None),
        (ARRAY + SIZES + "Bandwidth: 7\n", Buffers(1, 2, 3)),
        (ARRAY + SIZES + "Bandwidth: 7, 9\n" + USER, Buffers(1, 2, 3, 7, 7, 7)),
        ((ARRAY + "Bandwidth = 7.0\n" + USER).lower(), Buffers(64, 64, 64, 7, 7, 7)),
    ],
)
def test_the_buffers_of_a_config(tmp_path, text, expected):
    assert read_buffers(saved(tmp_path, text)) == expected


def test_a_config_gives_the_command_its_buffers_and_options_override_them(tmp_path, cli):
    config = saved(tmp_path, ARRAY + SIZES + "Bandwidth: 2\n" + USER + BANKS)
    network = saved(tmp_path, "fc,90,70,50,", "network.csv")
    for options, rows, buffers in [
        ((), 8, Buffers(1, 2, 3, 5, 6, 2)),
        (("--rows", 16, "--filter-kb", 1, "--bandwidth", 1), 16, Buffers(1, 1, 3, 1, 1, 1)),
    ]:
        _, output, errors = cli("cycles", network, "--config", config, "--json", *options)
        (layer,) = json.loads(output)
        expected = count_traffic(Product("", 90, 70, 50), rows, 4, "ws", buffers)
        assert expected._asdict().items() <= layer.items()
        assert layer["total_cycles"] - layer["compute_cycles"] == expected.stall_cycles > 0
        assert "Bandwidth (2) holds only for outputs" in errors


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ARRAY + SIZES.replace("2", "0"), "line 6: FilterSramSzkB must be a positive whole"),
        (ARRAY + SIZES.replace("2", "1e12"), "line 6: FilterSramSzkB is at most"),
        (ARRAY + USER, "Bandwidth is missing"),
        (ARRAY + "Bandwidth: 0.5\n" + USER, "line 5: Bandwidth must be a positive whole"),
        (ARRAY + "Bandwidth: 2,5\n" + USER.replace("USER", "AUTO"), "line 7: InterfaceBandwidth"),
    ],
)
def test_bad_buffers(tmp_path, text, cause):
    with pytest.raises(SystolicError, match=cause):
        read_buffers(saved(tmp_path, text))


def test_what_is_not_modelled_is_named(tmp_path):
    with pytest.warns(UserWarning, match="IfmapCustomLayout is not modelled"):
        read_buffers(saved(tmp_path, ARRAY + SIZES + "IfmapCustomLayout: True\n"))


@pytest.mark.parametrize("layer", ["big,1e9,1e9,1e9", "big,9000,9000,3,3,64,8,1"])
def test_a_layer_past_the_limits_keeps_its_compute_cycles(tmp_path, cli, layer):
    network = saved(tmp_path, f"small,8,8,8\n{layer}\n", "network.csv")
    with pytest.raises(TooLargeError):
        count_traffic(read_topology(network)[1], 8, 8, "os", Buffers())
    status, output, errors = cli("cycles", network, "--rows", 8, "--sram-kb", 64, "--json")
    small, big = json.loads(output)
    assert (status, small["stall_cycles"]) == (0, 0)
    assert big["compute_cycles"] > 10**9
    assert "stall_cycles" not in big
    assert "layer 'big' has over" in errors
