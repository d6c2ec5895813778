/* One core's kernels run in this process, so that a crash takes nothing else with it.
 *
 * The device sends a call, and the kernel runs until it returns, has used a quantum of cycles, or
 * needs the cascade. It then reports, and waits to be told to go on. The messages agree with
 * _array/process.py, and are part of the xclbin's format, since this file is linked into it.
 *
 * Standard input is the socket to the device, and argv[1] is the descriptor of the tiles' memory.
 */
#include "npu_core.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    QUANTUM_CYCLES = 1 << 17,
    SCALAR_BLOCK_CYCLES = 4,
    LOADS_PER_CYCLE = 2,
    MOST_SIGNALS = 2048,
    MOST_WORDS = 512,
    MOST_ARGUMENTS = 64,
    GUARD_BYTES = 1 << 20,
};
enum state { RETURNED, RUNNING, STARVED };
enum signal_kind { EVENT_0, EVENT_1, VECTOR };

struct npu_core_state npu_core;

static struct {
    uint32_t kernel, traced;
    union {
        union npu_argument arguments[MOST_ARGUMENTS];
        char words[MOST_WORDS][NPU_CASCADE_BYTES];
    };
} request;
static unsigned words_given, words_taken;
static char words_in[MOST_WORDS][NPU_CASCADE_BYTES], words_out[MOST_WORDS][NPU_CASCADE_BYTES];

static struct {
    uint64_t operations, memory_bytes;
    uint32_t state, cycles, signals, words;
} report;
static struct { uint32_t kind, begin, cycles; } signals[MOST_SIGNALS];
static int in_call;

/* Gives the bytes that follow the request's header. */
static size_t receive(void) {
    ssize_t bytes = read(STDIN_FILENO, &request, sizeof request);
    if (bytes <= 0) _exit(0);
    return (size_t)bytes - sizeof request.kernel - sizeof request.traced;
}

static void send_report(enum state state) {
    report.state = state;
    report.operations = npu_core.operations;
    report.memory_bytes = npu_core.memory_bytes;
    struct iovec parts[] = {{&report, sizeof report},
                            {signals, report.signals * sizeof *signals},
                            {words_out, report.words * sizeof *words_out}};
    if (writev(STDIN_FILENO, parts, 3) < 0) _exit(0);
    memset(&report, 0, sizeof report);
    npu_core.operations = npu_core.memory_bytes = 0;
}

static size_t pause_as(enum state state) {
    send_report(state);
    return receive();
}

static void record(enum signal_kind kind, uint32_t begin, uint32_t cycles) {
    if (!request.traced) return;
    signals[report.signals].kind = kind;
    signals[report.signals].begin = begin;
    signals[report.signals++].cycles = cycles;
}

/* The core issues to its vector unit, two load units and a store unit at once, so a block takes as
 * long as the busiest of them. */
static void close_vector_work(void) {
    uint32_t cycles = (npu_core.loads + LOADS_PER_CYCLE - 1) / LOADS_PER_CYCLE;
    if (npu_core.stores > cycles) cycles = npu_core.stores;
    if (npu_core.vector_slots > cycles) cycles = npu_core.vector_slots;
    if (npu_core.vector_slots) record(VECTOR, report.cycles, npu_core.vector_slots);
    report.cycles += cycles;
    npu_core.vector_slots = npu_core.loads = npu_core.stores = 0;
}

static void pause_if_due(void) {
    int full = report.signals + 2 > MOST_SIGNALS || report.words == MOST_WORDS;
    if (in_call && (full || report.cycles >= QUANTUM_CYCLES)) pause_as(RUNNING);
}

/* The compiler calls this between a kernel's basic blocks: -fsanitize-coverage=trace-pc. */
void __sanitizer_cov_trace_pc(void) {
    if (npu_core.vector_slots | npu_core.loads | npu_core.stores)
        close_vector_work();
    else
        report.cycles += SCALAR_BLOCK_CYCLES;
    pause_if_due();
}

void npu_core_event(unsigned number) {
    close_vector_work();
    record(number ? EVENT_1 : EVENT_0, report.cycles++, 1);
    pause_if_due();
}

void npu_core_put_cascade(const void *word) {
    memcpy(words_out[report.words++], word, NPU_CASCADE_BYTES);
    report.cycles++;
    pause_if_due();
}

void npu_core_get_cascade(void *word) {
    if (words_taken == words_given) {
        size_t bytes = pause_as(STARVED);
        memcpy(words_in, request.words, bytes);
        words_given = bytes / NPU_CASCADE_BYTES;
        words_taken = 0;
    }
    memcpy(word, words_in[words_taken++], NPU_CASCADE_BYTES);
    report.cycles++;
}

/* With nothing mapped on either side, so that a pointer that runs away faults. */
static char *map_tiles(int file) {
    struct stat status;
    if (fstat(file, &status)) return MAP_FAILED;
    char *room = mmap(NULL, (size_t)status.st_size + 2 * GUARD_BYTES, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED) return room;
    return mmap(room + GUARD_BYTES, (size_t)status.st_size, PROT_READ | PROT_WRITE,
                MAP_SHARED | MAP_FIXED, file, 0);
}

int main(int count, char **words) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGXFSZ, SIG_IGN); /* standard error is in memory, and takes only so much */
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20});
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    char *memory = count == 2 ? map_tiles(atoi(words[1])) : MAP_FAILED;
    if (memory == MAP_FAILED) return 1;
    for (;;) {
        receive();
        in_call = 1;
        npu_kernels[request.kernel](memory, request.arguments);
        close_vector_work();
        send_report(RETURNED);
    }
}
