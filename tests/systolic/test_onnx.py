"""ONNX models as the input of `xsched systolic cycles`."""

import json
import math

import numpy as np
import pytest
from xsched_systolic_sim import Buffers, SystolicError, count_traffic, read_onnx, read_topology

onnx = pytest.importorskip("onnx")


@pytest.fixture
def model(tmp_path):
    """Saves a model that is given in ONNX's own text form."""

    def save(inputs, body, after=""):
        header = '<ir_version: 10, opset_import: ["" : 23, "own" : 1]>'
        text = f"{header} graph ({inputs}) => (y) {{ {body} }} {after}"
        onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save


def sizes(products):
    return [(one.m, one.n, one.k, one.count) for one in products]


@pytest.mark.parametrize(
    ("inputs", "body", "expected"),
    [
        ("float[7,5] a, float[3,7] b", "y = Gemm <transA=1, transB=1> (a, b)", [(5, 3, 7, 1)]),
        ("float[2,5,7] a, float[7,3] b", "y = MatMul (a, b)", [(10, 3, 7, 1)]),
        ("float[2,4,5,7] a, float[4,7,3] b", "y = MatMul (a, b)", [(10, 3, 7, 4)]),
        ("float[7] a, float[2,7,3] b", "y = MatMul (a, b)", [(1, 6, 7, 1)]),
        ("uint8[5,7] a, uint8[7] b", "y = MatMulInteger (a, b)", [(5, 1, 7, 1)]),
        (
            "uint8[5,7] a, uint8[7,3] b, float s, uint8 z",
            "y = QLinearMatMul (a, s, z, b, s, z, s, z)",
            [(5, 3, 7, 1)],
        ),
        (
            "float[2,6,10,9] x, float[8,3,3,2] w",
            "y = Conv <group=2, strides=[2,1], pads=[1,0,1,0], dilations=[1,2]> (x, w)",
            [(2 * 5 * 7, 4, 18, 2)],
        ),
        (
            "float[1,3,11] x, float[4,3,5] w",
            'y = Conv <auto_pad="SAME_UPPER", strides=[2]> (x, w)',
            [(6, 4, 15, 1)],
        ),
        ("float[1,4,5,5] x, float[4,3,2,2] w", "y = ConvTranspose (x, w)", [(25, 12, 4, 1)]),
        (
            "float[2,4,5,7] a, float[2,4,3,7] b",
            'y = Einsum <equation="...qd, ...kd -> ...qk"> (a, b)',
            [(5, 3, 7, 8)],
        ),
        (
            "float[2,3] a, float[3,4] b, float[4,5] c",
            'y = Einsum <equation="ij,jk,kl"> (a, b, c)',
            [(2, 4, 3, 1), (2, 5, 4, 1)],
        ),
        (
            "float[9,2,5] x, float[2,12,5] w, float[2,12,3] r",
            'y = LSTM <hidden_size=3, direction="bidirectional"> (x, w, r)',
            [(18, 12, 5, 2), (2, 12, 3, 18)],
        ),
        (
            "float[2,5,32] q, float[2,7,16] k",
            "y = Attention <q_num_heads=4, kv_num_heads=2> (q, k, k)",
            [(5, 7, 8, 8), (5, 8, 7, 8)],
        ),
    ],
)
def test_each_kind_of_product(model, inputs, body, expected):
    assert sizes(read_onnx(model(inputs, body))) == expected


def test_a_convolution_has_the_traffic_of_the_same_line_in_a_topology(model, tmp_path):
    path = model("float[1,8,20,18] x, float[24,8,3,3] w", "y = Conv <pads=[1,1,1,1]> (x, w)")
    (tmp_path / "same.csv").write_text("conv,22,20,3,3,8,24,1")
    for dataflow in ("os", "ws", "is"):
        ours, theirs = (
            count_traffic(layers[0], 8, 4, dataflow, Buffers(1, 1, 1, 2, 2, 2))
            for layers in (read_onnx(path), read_topology(tmp_path / "same.csv"))
        )
        assert ours == theirs


def test_a_batched_dilated_3d_convolution_reads_each_word_that_it_uses_once(model):
    options = "dilations=[1,2,2], strides=[1,2,1]"
    path = model("float[2,3,4,9,6] x, float[5,3,2,3,2] w", f"y = Conv <{options}> (x, w)")
    traffic = count_traffic(read_onnx(path)[0], 4, 4, "ws", Buffers())
    assert traffic.ifmap_dram_reads == 2 * 3 * 4 * 5 * 6  # every second row of 9


COMPUTED_SHAPE = """
    shape = Shape (x)
    half = Constant <value_ints=[1, 1, 2]> ()
    tail = Constant <value_ints=[2]> ()
    halved = Div (shape, half)
    wanted = Concat <axis=0> (halved, tail)
    open = Equal (wanted, wanted)
    chosen = Where (open, wanted, wanted)
    split = Reshape (x, chosen)
    y = MatMul (split, w)
"""


def test_shapes_that_the_model_computes_from_open_sizes(model, cli):
    path = model("float[batch,tokens,8] x, float[2,3] w", COMPUTED_SHAPE)
    assert sizes(read_onnx(path, {"tokens": 500})) == [(500 * 4, 3, 2, 1)]
    dimensions = ("--dim", "tokens=5", "--dim", "batch=3")
    (layer,) = json.loads(cli("cycles", path, "--rows", 4, *dimensions, "--json")[1])
    assert (layer["name"], layer["m"]) == ("MatMul_8", 60)
    assert "leaves 'tokens' open" in cli("cycles", path, "--rows", 4)[2]
    assert "no open size 'words'" in cli("cycles", path, "--rows", 4, "--dim", "words=5")[2]


def test_repeated_products_are_counted(model, cli):
    path = model("float[6,5,7] a, float[6,7,3] b", "y = MatMul (a, b)")
    lines = [line.split() for line in cli("cycles", path, "--rows", 8)[1].splitlines()]
    layer = dict(zip(*lines[:2], strict=True))
    assert (layer["count"], layer["compute_cycles"]) == ("6", str(6 * (7 + 8 + 8 - 2 - 1)))


def test_functions_and_known_branches_are_entered(model):
    body = """
        yes = Constant <value=bool {1}> ()
        z = If (yes) <then_branch = t () => (p) { p = MatMul (a, b) },
                      else_branch = e () => (q) { q = Identity (a) }>
        y = own.Square (z)
    """
    function = """<domain: "own", opset_import: ["" : 23]>
        Square (x) => (r) { r = Gemm <transB=1> (x, x) }"""
    path = model("float[5,7] a, float[7,3] b", body, function)
    assert sizes(read_onnx(path)) == [(5, 3, 7, 1), (5, 5, 3, 1)]


def test_what_is_left_out_is_named(model):
    body = """
        p = MatMul (a, a)
        q = own.Fused (p)
        y = If (c) <then_branch = t () => (r) { r = MatMul (a, a) },
                    else_branch = e () => (s) { s = Identity (a) }>
    """
    with pytest.warns(UserWarning, match="not counted: 1 'own.Fused', 1 'If'"):
        assert len(read_onnx(model("float[5,5] a, bool c", body))) == 1


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = Relu (a)", "has no convolution or matrix product"),
        ("y = MatMul (a, a)", "Incompatible dimensions"),
        ("p = NonZero (a)  q = Cast <to=1> (p)  y = MatMul (q, a)", "the result of 'NonZero'"),
        ("y = Conv (a)", "malformed"),
    ],
)
def test_a_model_that_cannot_be_estimated(model, body, cause):
    with pytest.raises(SystolicError, match=cause):
        read_onnx(model("float[5,7] a", body))


def test_weights_in_other_files_are_not_needed(model, tmp_path):
    path = model("float[5,70] a", "y = MatMul (a, w)")
    loaded = onnx.load(path)
    loaded.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((70, 30), "f"), "w"))
    onnx.save(loaded, path, save_as_external_data=True, location="weights")
    (tmp_path / "weights").unlink()
    assert sizes(read_onnx(path)) == [(5, 30, 70, 1)]


@pytest.mark.parametrize("rounds", [400, pytest.param(20_000, marks=pytest.mark.soak)])
def test_a_damaged_model_never_gives_a_traceback(model, rng, rounds, recwarn):
    body = f"c = Conv <group=2, strides=[2]> (image, filters)  {COMPUTED_SHAPE}"
    inputs = "float[1,4,9] image, float[6,2,3] filters, float[batch,5,8] x, float[2,3] w"
    path = model(inputs, body)
    original, refused = path.read_bytes(), 0
    for _ in range(rounds):
        damaged = bytearray(original)
        damaged[rng.integers(len(damaged))] = rng.choice([0, 1, 2, 127, 255, rng.integers(256)])
        path.write_bytes(damaged)
        try:
            for product in read_onnx(path):
                assert isinstance(product.name, str)
                count_traffic(product, 4, 4, "os", Buffers(1, 1, 1))
        except SystolicError:
            refused += 1
    assert 0 < refused < rounds


@pytest.mark.frameworks
@pytest.mark.filterwarnings("ignore")
def test_an_exported_model_has_the_operations_that_pytorch_counts(tmp_path):
    torch = pytest.importorskip("torch")
    from torch.utils.flop_counter import FlopCounterMode

    nn = torch.nn
    network = nn.Sequential(
        nn.Conv2d(3, 8, 3, stride=2, padding=1),
        nn.Conv2d(8, 8, 3, groups=8),
        nn.ConvTranspose2d(8, 4, 2, stride=2),
        nn.Flatten(2),
        nn.TransformerEncoderLayer(144, 4, 32, dropout=0, batch_first=True),
    )
    x, path = torch.randn(3, 3, 16, 16), tmp_path / "model.onnx"
    axes = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
    torch.onnx.export(network, (x[:1],), path, dynamo=False, **axes)
    attention = torch.nn.attention
    with (
        FlopCounterMode(display=False) as counter,
        attention.sdpa_kernel(attention.SDPBackend.MATH),
    ):
        network(x)
    products = sizes(read_onnx(path, {"batch": 3}))
    assert 2 * sum(map(math.prod, products)) == counter.get_total_flops()
