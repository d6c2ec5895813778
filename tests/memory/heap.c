#include "heap.h"

#include <stdlib.h>

enum { BUFFERS = 512, UNUSED = 0, USED, PINNED };

struct HeapContext {
    char states[BUFFERS];
};

static int change(HeapContext *context, int buffer, char from, char to) {
    return __sync_bool_compare_and_swap(&context->states[buffer], from, to);
}

HeapStatus heapOpen(int unit, HeapContext **context) {
    return unit < 2 && (*context = calloc(1, sizeof **context)) ? HEAP_OK : HEAP_BAD_ARGUMENT;
}

HeapStatus heapClose(HeapContext *context) { return free(context), HEAP_OK; }

HeapStatus heapAlloc(HeapContext *context, size_t size, int *buffer) {
    if (!size || !buffer) return HEAP_BAD_ARGUMENT;
    for (*buffer = 0; *buffer < BUFFERS; ++*buffer)
        if (change(context, *buffer, UNUSED, USED)) return HEAP_OK;
    return HEAP_FULL;
}

HeapStatus heapPin(HeapContext *context, int buffer, int is_pinned) {
    return context->states[buffer] = is_pinned ? PINNED : USED, HEAP_OK;
}

HeapStatus heapFree(HeapContext *context, int buffer) {
    return change(context, buffer, USED, UNUSED) ? HEAP_OK : HEAP_BUSY;
}

HeapStatus heapInfo(HeapContext *context, size_t *total, size_t *left) {
    if (total) *total = 1ull << 50;
    if (left) *left = 1ull << 49;
    return context ? HEAP_OK : HEAP_BAD_ARGUMENT;
}

HeapStatus heapQueueNew(HeapContext *context, HeapQueue **queue) {
    return *queue = (HeapQueue *)context, HEAP_OK;
}

HeapStatus heapRun(HeapQueue *queue) { return queue ? HEAP_OK : HEAP_BAD_ARGUMENT; }
HeapStatus heapWait(HeapQueue *queue) { return queue ? HEAP_OK : HEAP_BAD_ARGUMENT; }
