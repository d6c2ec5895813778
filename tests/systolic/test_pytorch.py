import pytest
from xsched_sim_transport import stop_devices
from xsched_systolic_sim import Array, PrecisionWarning, SystolicError, read_case, simulate

pytestmark = pytest.mark.frameworks
torch = pytest.importorskip("torch")
pytorch = pytest.importorskip("xsched_systolic_sim.pytorch")
nn, functional = torch.nn, torch.nn.functional
ARRAY = Array(4, 4, 4, 32)


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    return ((actual.double() - expected.double()).norm() / expected.double().norm()).item()


def compare(model, *inputs, mode=torch.no_grad, tolerance=2e-3):
    """Returns what ran where."""
    compiled = torch.compile(model, backend=pytorch.Backend(ARRAY))
    with mode(), pytorch.report() as report:
        actual, expected = compiled(*inputs), model(*inputs)
    assert 0 < relative_error(actual, expected) < tolerance
    assert (actual.dtype, actual.stride()) == (expected.dtype, expected.stride())
    return report


def test_the_backend_is_found_by_name_and_reports_what_ran_where(tmp_path):
    model = nn.Sequential(nn.Linear(9, 20), nn.ReLU(), nn.Linear(20, 3, bias=False))
    options = {"rows": 4, "cols": 4, "depth": 4, "save_to": tmp_path}
    compiled = torch.compile(model, backend="systolic", options=options)
    with torch.no_grad(), pytorch.report() as report:
        for x in (torch.randn(5, 9), torch.randn(2, 9), torch.randn(3, 4, 9)):
            assert relative_error(compiled(x), model(x)) < 1e-3
    assert (report.array, report.host) == ({"addmm": 3, "mm": 3}, {"relu": 3})
    saved = [read_case(folder) for folder in tmp_path.iterdir()]
    assert report.counters.cycles == sum(case.counters.cycles for case in saved)
    assert "on the host: 3 relu" in str(report)


def test_a_mode_of_torch_compile_is_accepted():
    model, x = nn.Linear(9, 4), torch.randn(5, 9)
    compiled = torch.compile(model, backend="systolic", mode="max-autotune")
    with torch.no_grad(), pytorch.report() as report:
        assert relative_error(compiled(x), model(x)) < 1e-3
    assert report.array == {"addmm": 1}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_convolutional_network(mode, layout):
    model = nn.Sequential(
        nn.Conv2d(4, 6, (3, 2), stride=(2, 1), padding=(1, 2), dilation=2, groups=2),
        nn.BatchNorm2d(6),
        nn.MaxPool2d(2),
        nn.Conv2d(6, 6, 3, padding="same", groups=6),
    ).eval()
    report = compare(model, torch.randn(3, 4, 11, 12).to(memory_format=layout), mode=mode)
    assert report.array == {"convolution": 2}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_transformer_layer_leaves_no_product_on_the_host(mode):
    model = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
    report = compare(model, torch.randn(2, 7, 16), mode=mode)
    assert sum(report.array.values()) >= 5
    assert not [name for name in report.host if "mm" in name or "attention" in name]


def attention(q, k, v):
    mask = torch.ones(5, 5, dtype=torch.bool).tril(-1)  # the first query sees nothing
    masked = functional.scaled_dot_product_attention(q, k, v, mask, scale=0.3, enable_gqa=True)
    return masked + functional.scaled_dot_product_attention(
        q, k, v, is_causal=True, enable_gqa=True
    )


@pytest.mark.parametrize(
    ("function", "shapes", "expected"),
    [
        (lambda a, b: a @ b, [(2, 1, 5, 6), (3, 6, 7)], {"bmm": 1}),
        (lambda a, b: (a @ b) * (b @ b), [(5, 6), (6,)], {"mv": 1, "dot": 1}),
        (lambda a, b: torch.einsum("bij,kj->bki", a, b), [(2, 5, 6), (3, 6)], {"bmm": 1}),
        (lambda a, c: torch.addmm(c, a, a, beta=2, alpha=-3), [(5, 5), (5,)], {"addmm": 1}),
        (
            lambda x, w: functional.conv1d(x, w, None, 2, 1),
            [(2, 3, 9), (4, 3, 3)],
            {"convolution": 1},
        ),
        (attention, [(2, 4, 5, 8), (2, 2, 5, 8), (2, 2, 5, 8)], {"attention": 2}),
    ],
)
def test_each_kind_of_product(function, shapes, expected):
    assert compare(function, *map(torch.randn, shapes)).array == expected


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
@pytest.mark.parametrize(
    "layer",
    [
        nn.LSTM(8, 6, num_layers=2, bidirectional=True, batch_first=True),
        nn.LSTM(8, 6, bias=False),
        nn.LSTM(8, 6, proj_size=3),
        nn.GRU(8, 6),
        nn.RNN(8, 6),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_a_recurrent_layer_runs_on_the_array(layer, mode):
    compiled, x = torch.compile(layer, backend=pytorch.Backend(ARRAY)), torch.randn(5, 3, 8)
    packed = nn.utils.rnn.pack_padded_sequence(x, [5, 3, 2])
    for given in (x, packed):
        with mode(), pytorch.report() as report:
            (output, state), (expected, expected_state) = compiled(given), layer(given)
        assert 0 < relative_error(output.data, expected.data) < 1e-3
        assert relative_error(state[-1], expected_state[-1]) < 1e-3
        assert report.counters.operations >= 2 * 10 * sum(p.numel() for p in layer.parameters()) / 2
        assert not [name for name in report.host if "mm" in name or "rnn" in name]


def test_an_lstm_within_a_model_is_reported_and_can_be_trained():
    lstm, head, x = nn.LSTM(8, 6), nn.Linear(6, 2), torch.randn(5, 3, 8)

    def gradient(x):
        return torch.autograd.grad(head(lstm(x)[0]).square().sum(), lstm.weight_hh_l0)[0]

    with pytorch.report() as report:
        actual = torch.compile(gradient, backend=pytorch.Backend(ARRAY))(x)
    assert report.array == {"lstm": 1, "addmm": 1}
    assert relative_error(actual, gradient(x)) < 1e-3


def test_code_that_is_left_out_of_the_graphs_is_offloaded_and_reported():
    def loop(x, w):
        for _ in range(3):
            x = x @ w
            if x.sum() > 0:  # a graph break in a loop makes dynamo skip the whole function
                x = x * 2
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))

    report = compare(loop, torch.rand(4, 4), torch.rand(4, 4) / 4)
    assert (report.array, report.host["mul"], report.host["cond"]) == ({"mm": 3}, 3, 1)


def test_other_backends_and_compiling_twice_are_left_alone():
    layer, x = nn.GRU(8, 6), torch.randn(5, 3, 8)
    ours = torch.compile(lambda x: x @ x.mT, backend=pytorch.Backend(ARRAY))
    with pytorch.report() as report:
        assert torch.equal(torch.compile(layer, backend="eager")(x)[0], layer(x)[0])
        torch.compile(ours, backend=pytorch.Backend(ARRAY))(x)
    assert report.array == {"bmm": 1}


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_other_float_types(dtype):
    compare(nn.Linear(40, 30).to(dtype), torch.randn(20, 40, dtype=dtype), tolerance=0.02)


def test_training_sees_each_change_of_the_weights():
    model, x = nn.Linear(8, 8), torch.randn(4, 8)
    compiled = torch.compile(model, backend=pytorch.Backend(ARRAY))
    for _ in range(3):
        output = compiled(x)
        assert relative_error(output, model(x)) < 1e-3
        output.square().sum().backward()
        model.weight.data -= model.weight.grad


def test_a_model_outlives_its_device():
    model, x = nn.Linear(8, 8), torch.randn(4, 8)
    compiled = torch.compile(model, backend=pytorch.Backend(ARRAY))
    before = compiled(x)
    stop_devices()
    assert torch.equal(compiled(x), before)


def test_what_the_array_cannot_do_stays_on_the_host():
    compiled = torch.compile(lambda a: a @ a, backend=pytorch.Backend(ARRAY))
    with pytorch.report() as report:
        assert compiled(torch.tensor([[2**31 + 1]])).item() == (2**31 + 1) ** 2
    assert (report.array, report.host) == ({}, {"mm": 1})


def whole_numbers(model):
    for parameter in model.parameters():
        parameter.data = torch.randint_like(parameter, -3, 4)
    return model


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (nn.Sequential(nn.Flatten(), nn.Linear(12, 7, False), nn.Linear(7, 2, False)), (5, 3, 4)),
        (nn.Conv2d(4, 6, 3, stride=2, padding=1, dilation=2, groups=2, bias=False), (2, 4, 9, 8)),
        (nn.Conv2d(2, 3, (2, 3), padding="same", bias=False), (2, 5, 6)),
    ],
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_a_pure_chain_becomes_one_program(model, shape):
    x = torch.randn(shape)
    quantized = pytorch.compile_model(model, x, ARRAY)
    assert relative_error(quantized.output(simulate(quantized.case).dram), model(x)) < 0.01
    exact = pytorch.compile_model(whole_numbers(model), x.round(), Array(3, 5, 2, 16))
    assert torch.equal(exact.output(simulate(exact.case).dram).float(), model(x.round()))


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (nn.Sequential(nn.Linear(6, 7, False), nn.Linear(7, 2, False)), (5, 6)),
        (nn.Conv2d(6, 4, 3, groups=2, bias=False), (2, 6, 7, 5)),
    ],
)
@pytest.mark.filterwarnings("error")
def test_one_program_bears_a_large_column(model, shape):
    x = torch.randn(shape)
    x[:, 1] *= 1e5
    next(model.parameters()).data[:, 1] /= 1e5
    compiled = pytorch.compile_model(model, x, ARRAY)
    assert relative_error(compiled.output(simulate(compiled.case).dram), model(x)) < 0.01


def test_one_program_that_is_too_coarse_says_so():
    weights = torch.randn(30, 9)
    x, weights = torch.randn(5, 30) + 100, weights - weights.mean(0)
    with pytest.warns(PrecisionWarning, match="16-bit words gives this model an error of"):
        pytorch.compile_model(lambda x: x @ weights, x, Array(4, 4, 4, 16))


def edits_its_result(x):
    y = torch.matmul(x, other=torch.eye(4))
    y[0] = 0
    return y


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (nn.Linear(4, 4), "a bias"),
        (edits_its_result, "setitem"),
        (nn.Sequential(nn.Linear(4, 4, False), nn.ReLU(inplace=True)), "relu"),
        (nn.Sequential(nn.Linear(4, 4, False), nn.Tanh(), nn.Linear(4, 4, False)), "tanh"),
        (lambda x: x @ torch.full((4, 4), 9000.0), "layer 0 gives 36000, which overflows 16 bits"),
        (nn.Sequential(*(nn.Linear(4, 4, False) for _ in range(4))), "without overflowing 16 bits"),
    ],
)
def test_what_one_program_cannot_do_is_refused(model, cause):
    with pytest.raises(SystolicError, match=cause):
        pytorch.compile_model(model, torch.ones(2, 4), Array(4, 4, 4, 16))
