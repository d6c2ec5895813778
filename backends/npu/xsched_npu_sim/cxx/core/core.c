/* One core's kernels run in this process, so that a crash takes nothing else with it.
 *
 * The device sends a call, and the kernel runs until it returns, has used a quantum of cycles, or
 * needs the cascade or the clock. It then reports, and waits to be told to go on. The messages
 * agree with _array/process.py, and are part of the xclbin's format, since this file is linked into
 * it.
 *
 * Standard input is the socket to the device, and argv[1] is the descriptor of the tiles' memory.
 */
#include "npu_core.h"

#include <signal.h>
#include <stdio.h>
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
    MOST_WARNINGS = 16,
    MOST_WARNING_BYTES = 400,
    GUARD_BYTES = 1 << 20,
};
enum state { RETURNED, RUNNING, STARVED, READS_CLOCK };
enum signal_kind { EVENT_0, EVENT_1, VECTOR };

struct npu_core_state npu_core;

static struct {
    uint32_t kernel, traced;
    union {
        union npu_argument arguments[MOST_ARGUMENTS];
        char words[MOST_WORDS][NPU_CASCADE_BYTES];
        uint64_t clock;
    };
} request;
static unsigned words_given, words_taken;
static char words_in[MOST_WORDS][NPU_CASCADE_BYTES], words_out[MOST_WORDS][NPU_CASCADE_BYTES];

static struct {
    uint64_t operations, memory_bytes;
    uint32_t state, cycles, signals, words;
} report;
static struct {
    uint32_t kind, begin, cycles;
} signals[MOST_SIGNALS];
static int in_call;

/* The warnings that have been given, and a line for each that has yet to be reported. */
static struct {
    const char *text;
    unsigned line;
} warned[MOST_WARNINGS];
static unsigned warnings;
static char warning_lines[MOST_WARNINGS * MOST_WARNING_BYTES];
static size_t warning_bytes;

/* The tiles' memory, and where in it the objects that this call was given begin. */
static char *memory;
static size_t memory_bytes;
static uintptr_t objects[MOST_ARGUMENTS];
static unsigned objects_given;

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
                            {words_out, report.words * sizeof *words_out},
                            {warning_lines, warning_bytes}};
    if (writev(STDIN_FILENO, parts, sizeof parts / sizeof *parts) < 0) _exit(0);
    warning_bytes = 0;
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

uint64_t npu_core_cycles(void) {
    if (!in_call) return 0;
    close_vector_work();
    report.cycles++;
    pause_as(READS_CLOCK);
    return request.clock;
}

static int is_new_warning(const char *text, unsigned line) {
    for (unsigned i = 0; i < warnings; i++)
        if (warned[i].text == text && warned[i].line == line) return 0;
    if (warnings == MOST_WARNINGS) return 0;
    warned[warnings].text = text;
    warned[warnings++].line = line;
    return 1;
}

static void add_warning(const char *message) {
    size_t bytes = strnlen(message, MOST_WARNING_BYTES - 1);
    memcpy(warning_lines + warning_bytes, message, bytes);
    warning_lines[warning_bytes + bytes] = '\n';
    warning_bytes += bytes + 1;
}

void npu_core_warn(const char *message) {
    if (is_new_warning(message, 0)) add_warning(message);
}

void *npu_core_object(int64_t offset) {
    objects[objects_given++] = (uintptr_t)offset;
    return memory + offset;
}

/* AMD's compiler aligns every object for any vector, and the simulator packs them more tightly. So
 * an address in the tiles' memory counts from the start of its object. */
uintptr_t npu_core_address(const void *place) {
    uintptr_t offset = (uintptr_t)place - (uintptr_t)memory, start = 0;
    if (offset >= memory_bytes) return (uintptr_t)place;
    for (unsigned i = 0; i < objects_given; i++)
        if (objects[i] <= offset && objects[i] > start) start = objects[i];
    return offset - start;
}

static const char *base_name(const char *file) {
    const char *slash = strrchr(file, '/');
    return slash ? slash + 1 : file;
}

void npu_core_check_alignment(const void *place, unsigned bytes, const char *file, unsigned line) {
    unsigned past = npu_core_address(place) & (bytes - 1);
    if (!past || !is_new_warning(file, line)) return;
    char message[MOST_WARNING_BYTES];
    snprintf(message, sizeof message,
             "has a misaligned access at %s:%u, %u bytes past a multiple of %u, which the hardware "
             "would round down: align the data, or use load_unaligned_v or store_unaligned_v",
             base_name(file), line, past, bytes);
    add_warning(message);
}

/* The compiler calls this before a scalar shift whose count is negative or too large:
 * -fsanitize=shift-exponent. Its first argument begins with the place in the source. */
struct source_place {
    const char *file;
    uint32_t line;
};
void __ubsan_handle_shift_out_of_bounds(const struct source_place *place, uintptr_t value,
                                        uintptr_t count) {
    (void)value;
    if (!is_new_warning(place->file, place->line)) return;
    char message[MOST_WARNING_BYTES];
    snprintf(message, sizeof message,
             "shifts by %d at %s:%u, which C++ leaves undefined, so the result here may be wrong: "
             "the hardware shifts the other way for a negative count",
             (int)count, base_name(place->file), place->line);
    add_warning(message);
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
    memory_bytes = (size_t)status.st_size;
    char *room =
        mmap(NULL, memory_bytes + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED) return room;
    return mmap(room + GUARD_BYTES, memory_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                file, 0);
}

int main(int count, char **words) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGXFSZ, SIG_IGN); /* standard error is in memory, and takes only so much */
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20});
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    memory = count == 2 ? map_tiles(atoi(words[1])) : MAP_FAILED;
    if (memory == MAP_FAILED) return 1;
    for (;;) {
        receive();
        in_call = 1;
        objects_given = 0;
        npu_kernels[request.kernel](request.arguments);
        close_vector_work();
        send_report(RETURNED);
    }
}
