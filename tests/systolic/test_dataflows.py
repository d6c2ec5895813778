"""Weight- and input-stationary arrays.

scalesim_dataflows.csv has random layers, and the total cycles less the stalls that SCALE-Sim 3.0.0
(commit 1d62b68) reported for each, with its default config but for the array's size and dataflow.
"""

import csv
import json
from pathlib import Path

import pytest
from xsched_systolic_sim import SystolicError, read_architecture, read_config, read_topology

CONFIG = "[architecture_presets]\nArrayHeight: {rows}\nArrayWidth: {cols}\nDataflow : {dataflow}\n"


@pytest.mark.parametrize("dataflow", ["ws", "is"])
def test_cycles_equal_scalesims(tmp_path, dataflow):
    with Path(__file__).with_name("scalesim_dataflows.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) >= 50
    config, topology = tmp_path / "scale.cfg", tmp_path / "layers.csv"
    for row in rows:
        config.write_text(CONFIG.format(**row, dataflow=dataflow.upper()))
        topology.write_text(f"Layer,\nL,{row['layer'].replace(' ', ',')},\n")
        (layer,) = read_topology(topology)
        assert layer.compute_cycles(*read_architecture(config)) == int(row[dataflow])


def test_only_an_output_stationary_array_has_the_devices_figures(cli, tmp_path):
    topology = tmp_path / "layers.csv"
    topology.write_text("Layer,M,N,K,\nfc,50,40,30,\n")
    array = ("--rows", 8, "--cols", 16, "--dataflow", "ws")
    (layer,) = json.loads(cli("cycles", topology, *array, "--json")[1])
    assert list(layer) == ["name", "m", "n", "k", "count", "compute_cycles", "utilization"]
    assert layer["utilization"] == 50 * 40 * 30 / (8 * 16 * 4 * 3 * 80)
    assert cli("cycles", topology, *array)[1].splitlines()[-1].split()[:2] == ["total", "959"]


def test_the_device_takes_no_config_with_another_dataflow(tmp_path):
    (tmp_path / "scale.cfg").write_text(CONFIG.format(rows=8, cols=8, dataflow="ws"))
    with pytest.raises(SystolicError, match=r"line 4: dataflow 'ws' \(weight-stationary\) is not"):
        read_config(tmp_path / "scale.cfg")
