// CUDA C on NVIDIA's runtime library, which needs a real driver. It prints a digest of each result.
#include <cooperative_groups.h>
#include <cstdio>
#include <cstdlib>
#include <thread>

#define CHECK(call)                                                                                \
    if (cudaError_t status = (call))                                                               \
    fprintf(stderr, #call " gave %s\n", cudaGetErrorName(status)), exit(1)

constexpr unsigned BLOCKS = 16, THREADS = 128, ITEMS = BLOCKS * THREADS, BYTES = 4 * ITEMS;

__global__ void stir(unsigned *x, unsigned serial) {
    unsigned i = blockIdx.x * THREADS + threadIdx.x;
    for (int round = 0; round < 5001; round++) x[i] = x[i] * 1664525 + serial + i;
}

__global__ void reverse(unsigned *x) {
    unsigned i = blockIdx.x * THREADS + threadIdx.x, value = x[ITEMS - 1 - i];
    cooperative_groups::this_grid().sync();
    x[i] = value;
}

static void work(unsigned *x, cudaStream_t stream) {
    for (unsigned serial = 0; serial < 50; serial++) {
        stir<<<BLOCKS, THREADS, 0, stream>>>(x, serial);
        CHECK(cudaGetLastError());
        CHECK(cudaMemcpyAsync(x, x + ITEMS / 2, 64, cudaMemcpyDeviceToDevice, stream));
        CHECK(cudaMemsetAsync(x + serial + 16, serial, 4, stream));
    }
}

static void show(const char *name, unsigned *x) {
    unsigned host[ITEMS], digest = 0;
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaMemcpy(host, x, BYTES, cudaMemcpyDeviceToHost));
    for (unsigned value : host) digest = digest * 31 + value;
    printf("%s %08x\n", name, digest);
}

static void run_all() {
    unsigned *x;
    cudaStream_t stream;
    CHECK(cudaMalloc(&x, BYTES));
    CHECK(cudaMemsetAsync(x, 1, BYTES));
    work(x, nullptr);
    show("default stream", x);

    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    void *arguments[] = {&x};
    work(x, stream);
    CHECK(cudaLaunchCooperativeKernel((void *)reverse, BLOCKS, THREADS, arguments, 0, stream));
    show("cooperative", x);

    std::thread([x] {
        work(x, cudaStreamPerThread);
        CHECK(cudaStreamSynchronize(cudaStreamPerThread));
    }).join();
    show("per-thread stream", x);

    for (auto mode : {cudaStreamCaptureModeGlobal, cudaStreamCaptureModeThreadLocal,
                      cudaStreamCaptureModeRelaxed}) {
        cudaGraph_t graph;
        cudaGraphExec_t executable;
        work(x, stream);
        CHECK(cudaStreamBeginCapture(stream, mode));
        work(x, stream);
        CHECK(cudaStreamEndCapture(stream, &graph));
        CHECK(cudaGraphInstantiate(&executable, graph, 0));
        for (int i = 0; i < 3; i++) CHECK(cudaGraphLaunch(executable, stream));
        show("graph", x);
    }
    work(x, stream); // which is in flight at the reset, and at the exit
}

int main() {
    run_all();
    CHECK(cudaDeviceReset());
    run_all();
}
