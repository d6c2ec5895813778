// Runs the design through XRT's C++ API, and checks every pixel.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "xrt/xrt_bo.h"
#include "xrt/xrt_device.h"
#include "xrt/xrt_kernel.h"

constexpr int PIXELS = 65536, WEIGHT = 96;

int main(int count, char **arguments) {
    if (count != 3) return std::fputs("usage: host XCLBIN INSTS.bin\n", stderr), 2;
    xrt::device device(0);
    xrt::xclbin design{std::string(arguments[1])};
    xrt::hw_context context(device, device.register_xclbin(design));
    xrt::kernel kernel(context, "MLIR_AIE");

    size_t bytes = std::filesystem::file_size(arguments[2]);
    xrt::bo instructions(device, bytes, XCL_BO_FLAGS_CACHEABLE, kernel.group_id(1));
    std::ifstream(arguments[2], std::ios::binary).read(instructions.map<char *>(), bytes);
    xrt::bo first(device, PIXELS, XRT_BO_FLAGS_HOST_ONLY, kernel.group_id(3));
    xrt::bo second(device, PIXELS, XRT_BO_FLAGS_HOST_ONLY, kernel.group_id(4));
    xrt::bo result(device, PIXELS, XRT_BO_FLAGS_HOST_ONLY, kernel.group_id(5));
    auto a = first.map<uint8_t *>(), b = second.map<uint8_t *>(), out = result.map<uint8_t *>();
    for (int i = 0; i < PIXELS; i++) a[i] = std::rand(), b[i] = std::rand();
    for (xrt::bo *input : {&instructions, &first, &second}) input->sync(XCL_BO_SYNC_BO_TO_DEVICE);

    if (kernel(3, instructions, bytes / 4, first, second, result).wait() != ERT_CMD_STATE_COMPLETED)
        return 1;
    result.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
    int wrong = 0;
    for (int i = 0; i < PIXELS; i++)
        wrong += out[i] != (WEIGHT * a[i] + (256 - WEIGHT) * b[i] + 128) / 256;
    std::puts(wrong ? "FAIL" : "PASS");
    return wrong > 0;
}
