"""Case folders, topologies and configs, as people save them and as they get damaged."""

import json

import numpy as np
import pytest
from xsched_systolic_sim import Product, read_case, read_config, read_dump, read_topology

CONV_HEADER = "Layer name, IFMAP Height, IFMAP Width, Filter Height, Filter Width, Channels, "
CONV_HEADER += "Num Filter, Strides,"
CONFIG = "[general]\nrun_name = a%b\n\n[architecture_presets]\nArrayHeight: 8\nArrayWidth = 16\n"
CONFIG += "Dataflow : os\n"


@pytest.fixture
def folder(tmp_path, cli):
    (tmp_path / "params.json").write_text('{"rows": 2, "cols": 3, "depth": 2, "data_bits": 16}')
    (tmp_path / "input.csv").write_text("1,-2,3\n4,5,6\n")
    (tmp_path / "weights_0.csv").write_text("1,0,1\n0,2,0\n")
    assert cli("compile", tmp_path, "--out", tmp_path)[::2] == (0, "")
    return tmp_path


def result(cli, folder):
    assert cli("run", folder, "--out", folder / "dump")[0] == 0
    return read_case(folder).layers[-1].output(read_dump(folder / "dump", 16)).tolist()


def saved(tmp_path, text):
    (tmp_path / "file").write_bytes(text.encode())
    return tmp_path / "file"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff1;-2;3\r\n4;5;6\r\n;;\r\n",
        '\n"1", "-2", "3",\n\n+4, 5, 6,',
        "# saved by NumPy\n1.0e+00 -2.0e+00 3.0e+00\n 4.0  5.0  6.0\n",
        "1\t-2\t3\r4\t5\t6\r",
    ],
)
def test_matrices_as_people_save_them(folder, cli, text):
    (folder / "input.csv").write_bytes(text.encode())
    assert cli("compile", folder, "--out", folder)[0] == 0
    assert result(cli, folder) == [[4, -4], [10, 10]]


def test_programs_from_elsewhere(folder, cli):
    data = (folder / "data_list.txt").read_text().replace("1" * 15 + "0", "-000000000000010")
    (folder / "data.txt").write_text("// 0x0\n" + data.replace("0" * 16, "x" * 16), newline="\r\n")
    (folder / "data_list.txt").unlink()
    (folder / "instruction_list.txt").rename(folder / "inst.txt")
    assert result(cli, folder) == [[4, -4], [10, 10]]


@pytest.mark.parametrize(
    ("action", "name", "line", "text", "cause"),
    [
        ("compile", "input.csv", 2, "4,5", "the row has 2 values"),
        ("compile", "input.csv", 1, "#DIV/0!,2,3", "'#DIV/0!' in column 1"),
        ("compile", "input.csv", 2, "4,,6", "'' in column 2"),
        ("compile", "input.csv", 1, "a,b,\x1b[2J", "no header"),
        ("compile", "input.csv", 2, "4;5,5;6", "'5,5' in column 2"),
        ("compile", "input.csv", 2, "4;5.000;6", "'5.000' in column 2"),
        ("compile", "weights_0.csv", 2, "0,65536,0", "does not fit in 16 bits"),
        ("compile", "params.json", 2, '"rows": 2.5,', "rows must be an integer"),
        ("compile", "params.json", 3, '"cols" 3,', "bad JSON"),
        ("compile", "params.json", 5, '"data_bits": 8,', "must be 16 or 32"),
        ("run", "params.json", 12, '"m_pad": true,', "m_pad of layer 0"),
        ("run", "params.json", 18, '"first_instruction": 1,', "must begin at instruction 0"),
        ("run", "data_list.txt", 3, "0101", "expected 16 binary digits, found 4"),
        ("run", "data_list.txt", 3, "0\0", "not UTF-8"),
        ("run", "data_list.txt", 27, "0" * 16, "room for only 26 words"),
        ("run", "instruction_list.txt", 2, "2" * 32, "expected 32 binary digits"),
        ("run", "instruction_list.txt", 2, "1" * 32, "instruction 1: unknown opcode 1111"),
        ("run", "instruction_list.txt", 4, "0011" + "1" * 28, "reaches past the end of DRAM"),
    ],
)
def test_a_malformed_file_is_refused_with_its_line(folder, cli, action, name, line, text, cause):
    lines = (folder / name).read_text().splitlines()
    lines[line - 1 : line] = [text]
    (folder / name).write_text("\n".join(lines))
    status, _, error = cli(action, folder, "--out", folder / "out")
    assert status == 1
    assert f"{name}, line {line}: " in error
    assert cause in error
    assert not (folder / "out").exists()


def test_a_folder_that_lacks_something_is_refused(folder, cli):
    (folder / "instruction_list.txt").write_text("")
    assert "has 0 instructions, but the layers" in cli("run", folder, "--out", folder / "o")[2]
    (folder / "weights_2.csv").write_text("1,1\n")
    assert "weights_1.csv" in cli("compile", folder, "--out", folder)[2]
    (folder / "weights_1.csv").write_text("1,1,1\n")
    assert "weights_1.csv, line 1: the rows have 3" in cli("compile", folder, "--out", folder)[2]


@pytest.mark.parametrize(
    "text",
    [
        "Layer, M, N, K,\nfc, 10, 7, 13,\n",
        "Layer,M,N,K\r\nfc,10,7,13",
        "\ufeffMy network\n\nlayer;m;n;k\n;;;\nFirst block;\nfc;10;7;13.0\n",
        "fc\t10\t7\t13\n",
        "K,Layer,N,M,notes\n13,fc,7,10,3\n",
        "Layer,M,N,K,Sparsity,\nfc,10,7,13,1:1,\n",
    ],
)
def test_gemm_topologies_as_people_save_them(tmp_path, text):
    assert read_topology(saved(tmp_path, text)) == [Product("fc", 10, 7, 13)]


def test_a_total_is_no_layer(tmp_path):
    with pytest.warns(UserWarning, match="line 3 is taken for a total"):
        assert len(read_topology(saved(tmp_path, "Layer,M,N,K\nfc,1,2,3\nTotal,1,2,3"))) == 1


def test_convolution_topologies(tmp_path):
    rows = ",,,,\n1,10,9,3,2,4,5,2,,,110,110\nwide,10,9,3,2,4,5,2,1,\nDP_a, 5,5,3,3,2,1,1,\n"
    assert read_topology(saved(tmp_path, f"{CONV_HEADER},,Eh,Ew\n{rows}")) == [
        Product("1", 5 * 5, 5, 24),
        Product("wide", 5 * 8, 5, 24),
        Product("DP_aChannel_0", 9, 1, 9),
        Product("DP_aChannel_1", 9, 1, 9),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Layer,M,N,K,\nfc,1,2,\n", "line 2: K is missing"),
        ("Layer,M,N,K,\nfc,1,0,3,\n", "line 2: N must be a whole number"),
        ("Layer,M,N,K,\nfc,x,y,z,\n", "line 2: expected a layer's sizes"),
        ("Layer,M,N,K,\nfc,1,000,3,4\n", "line 2: N must be"),
        ("Layer,M,N,K,\nfc,1,200,3,4\n", "line 2: a GEMM layer has only"),
        (f"{CONV_HEADER}\nc,5,5,3,\n", "line 2: filter width is missing"),
        (f"{CONV_HEADER}\nc,5,5,6,3,1,1,1,\n", "line 2: the filter is larger"),
        (f"{CONV_HEADER}\nDP,5,5,3,3,999999999999,1,1,\n", "line 2: a topology has at most"),
        ("Layer,M,N,K,\n", "has no layers"),
    ],
)
def test_bad_topologies(tmp_path, cli, text, cause):
    status, _, error = cli("cycles", saved(tmp_path, text), "--rows", 4, "--cols", 4)
    assert status == 1
    assert cause in error


def test_cycles_as_json_and_as_a_table(tmp_path, cli):
    (tmp_path / "scale.cfg").write_text(CONFIG)
    topology = saved(tmp_path, "Layer,M,N,K,\n\x1b[2Jfc,50,40,30,2:4,\n")
    _, output, errors = cli("cycles", topology, "--config", tmp_path / "scale.cfg", "--json")
    (layer,) = json.loads(output)
    assert (layer["name"], layer["compute_cycles"]) == ("\x1b[2Jfc", 7 * 3 * 52 - 1)
    assert layer["utilization"] == 50 * 40 * 30 / (8 * 16 * 1092)
    assert (layer["dram_read_bytes"], layer["dram_write_bytes"]) == (21 * 32 * 24 * 2, 56 * 48 * 2)
    assert "sparsity is not modelled" in errors
    table = cli("cycles", topology, "--rows", 8, "--cols", 16)[1].splitlines()
    assert table[1].split()[:6] == ["\\x1b[2Jfc", "50", "40", "30", "1091", "42.9%"]


def test_configs_as_people_save_them(tmp_path):
    text = "\ufeff" + CONFIG.upper().replace("ARRAYW", "  ArrayW").replace("\n", " ; note\r\n")
    assert read_config(saved(tmp_path, text)) == (8, 16)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CONFIG.replace(": os", ": rs"), "line 7: dataflow 'rs' is not modelled"),
        (CONFIG.replace("16", "4,8"), "line 6: ArrayWidth must be a positive whole number"),
        (CONFIG.replace("ArrayHeight: 8", ""), "ArrayHeight is missing"),
        (CONFIG + "ArrayHeight: 4\n", "line 8: this key or section is given twice"),
        (CONFIG + "[sparsity]\nSparsitySupport: true\n", "line 9: sparsity is not modelled"),
        (CONFIG + "oops\n", "line 8: expected `key: value`"),
    ],
)
def test_bad_configs(tmp_path, cli, text, cause):
    status, _, error = cli("cycles", "unread.csv", "--config", saved(tmp_path, text))
    assert status == 1
    assert cause in error


@pytest.mark.parametrize("rounds", [12, pytest.param(1000, marks=pytest.mark.soak)])
def test_damaged_files_never_give_a_traceback(folder, cli, rounds):
    (folder / "net.csv").write_text(f"{CONV_HEADER}\nDP,10,9,3,2,4,5,2,\nc,5,5,3,3,2,1,1,2:4,\n")
    memory = "IfmapSramSzkB: 1\nBandwidth: 2\nInterfaceBandwidth: USER\n"
    (folder / "scale.cfg").write_text(CONFIG + memory)
    estimate = ("cycles", folder / "net.csv", "--config", folder / "scale.cfg")
    compile_, run = (
        ("compile", folder, "--out", folder / "o"),
        ("run", folder, "--out", folder / "d"),
    )
    pieces = [
        b"",
        b"-",
        b"0",
        b"1e999",
        b"nan",
        b"\n",
        b",",
        b'"',
        b"[",
        b"\xff",
        b"99",
        b":",
        b" ",
    ]
    rng = np.random.default_rng(rounds)
    for name, command in [
        ("params.json", run),
        ("params.json", compile_),
        ("input.csv", compile_),
        ("data_list.txt", run),
        ("instruction_list.txt", run),
        ("net.csv", estimate),
        ("scale.cfg", estimate),
    ]:
        original, statuses = (folder / name).read_bytes(), set()
        for _ in range(rounds):
            damaged = bytearray(original)
            for start in rng.integers(len(original), size=rng.integers(1, 4)):
                damaged[start : start + rng.integers(6)] = pieces[rng.integers(len(pieces))]
            (folder / name).write_bytes(damaged)
            statuses.add(cli(*command)[0])
        (folder / name).write_bytes(original)
        assert 1 in statuses
