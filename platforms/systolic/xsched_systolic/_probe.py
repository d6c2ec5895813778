"""The smallest program for the array: `xsched doctor` runs it under the shim."""

from xsched_systolic_sim import Array, Context, Queue, compile_layers


def main() -> None:
    case = compile_layers(Array(4, 4, 4, 16), [[6]], [[[7]]])
    with Context(case.array) as context:
        dram, _ = Queue(context).run(case)
    raise SystemExit(0 if case.layers[0].output(dram).item() == 42 else "the product is wrong")


if __name__ == "__main__":
    main()
