"""Tasks for other projects' Vulkan libraries. tools/fetch_vulkan_clients.sh fetches them.

usage: python -m benchmarks.vulkan_programs ncnn|wgpu [SIZE]
Prints a hash of each of a few results. With a size, it prints one for each line of its input.
"""

import hashlib
import sys
import tempfile
from pathlib import Path

import numpy as np

FETCHED = Path(__file__).parents[1] / "build" / "clients"
SHADER = """
@group(0) @binding(0) var<storage, read_write> x: array<f32>;
@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) at: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let i = at.y * groups.x * 8u + at.x;
    var v = x[i];
    for (var n = 0u; n < 100u; n++) { v = fract(v * 1.37 + f32(at.x + groups.y)); }
    x[i] = v + f32(at.y);
}
"""


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def ncnn(side=16, channels=8, layers=4):
    """A small convolutional network."""
    import ncnn

    count = 9 * channels * channels
    shape = f"0={channels} 1=3 4=1 6={count} 9=1"
    lines = ["7767517", f"{layers + 1} {layers + 1}", "Input input 0 1 b0"]
    lines += [f"Convolution c{n} 1 1 b{n} b{n + 1} {shape}" for n in range(layers)]
    net, image = ncnn.Net(), noise(channels, side, side)
    assert ncnn.get_gpu_count()
    net.opt.use_vulkan_compute, net.opt.num_threads = True, 1
    net.set_vulkan_device(0)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "param").write_text("\n".join(lines))
        Path(folder, "bin").write_bytes((bytes(4) + (noise(count) / 6).tobytes()) * layers)
        assert net.load_param(f"{folder}/param") == net.load_model(f"{folder}/bin") == 0

    def infer():
        with net.create_extractor() as extractor:
            extractor.input("b0", ncnn.Mat(image))
            return np.array(extractor.extract(f"b{layers}")[1])

    return infer


def wgpu(side=512):
    import wgpu

    device = wgpu.gpu.request_adapter_sync().request_device_sync()
    data = device.create_buffer_with_data(data=noise(side, side), usage="STORAGE|COPY_SRC")
    stage = {"module": device.create_shader_module(code=SHADER)}
    pipeline = device.create_compute_pipeline(layout="auto", compute=stage)
    entries = [{"binding": 0, "resource": {"buffer": data}}]
    group = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)

    def churn():
        encoder = device.create_command_encoder()
        work = encoder.begin_compute_pass()
        work.set_pipeline(pipeline)
        work.set_bind_group(0, group)
        for _ in range(4):
            work.dispatch_workgroups(side // 8, side // 8)
        work.end()
        device.queue.submit([encoder.finish()])
        return device.queue.read_buffer(data)

    return churn


def write_model(path, layers=2, width=576, hidden=1536, heads=9, shared_heads=3):
    """Layers of the shape of SmolLM2-135M's, with random weights and a vocabulary of bytes."""
    import gguf

    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(256)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_block_count(layers)
    writer.add_head_count(heads)
    writer.add_head_count_kv(shared_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_token_types([2, 3, 3] + [6] * 256)
    narrow = width // heads * shared_heads
    block = {"attn_q": (width, width), "attn_output": (width, width)}
    block |= {"attn_k": (narrow, width), "attn_v": (narrow, width), "ffn_down": (width, hidden)}
    block |= {"ffn_gate": (hidden, width), "ffn_up": (hidden, width)}
    block |= {"attn_norm": (width,), "ffn_norm": (width,)}
    shapes = {"token_embd": (len(tokens), width), "output_norm": (width,)}
    shapes |= {f"blk.{n}.{name}": shape for n in range(layers) for name, shape in block.items()}
    for name, shape in shapes.items():
        weights = (noise(*shape) / 24).astype(np.float16) if shape[1:] else noise(*shape)
        writer.add_tensor(f"{name}.weight", weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_command(layers=2):
    model = FETCHED / "llama" / f"model-{layers}.gguf"
    if not model.exists():
        write_model(model, layers)
    script, modules = Path(__file__).with_name("llama.mjs"), model.with_name("node_modules")
    # llama.cpp passes over a CPU device unless it is named.
    return ["env", "GGML_VK_VISIBLE_DEVICES=0", FETCHED / "node/bin/node", script, modules, model]


if __name__ == "__main__":
    task = {"ncnn": ncnn, "wgpu": wgpu}[sys.argv[1]](*map(int, sys.argv[2:]))
    for _ in sys.stdin if sys.argv[2:] else range(6):
        print(hashlib.sha256(task()).hexdigest(), flush=True)
    if sys.argv[1] == "ncnn":  # at exit it would call a validation layer whose tables are gone
        del task
        sys.modules["ncnn"].destroy_gpu_instance()
