/* A driver with two units, whose buffers are small numbers that each context gives out anew. */
#include <stddef.h>

typedef enum { HEAP_OK, HEAP_FULL, HEAP_BUSY, HEAP_BAD_ARGUMENT } HeapStatus;
typedef struct HeapContext HeapContext;
typedef struct HeapQueue HeapQueue;

HeapStatus heapOpen(int unit, HeapContext **context);
HeapStatus heapClose(HeapContext *context);
HeapStatus heapAlloc(HeapContext *context, size_t size, int *buffer);
/* A pinned buffer is busy, and cannot be freed. */
HeapStatus heapPin(HeapContext *context, int buffer, int is_pinned);
HeapStatus heapFree(HeapContext *context, int buffer);
/* Either may be NULL. */
HeapStatus heapInfo(HeapContext *context, size_t *total, size_t *left);

HeapStatus heapQueueNew(HeapContext *context, HeapQueue **queue);
HeapStatus heapRun(HeapQueue *queue);
HeapStatus heapWait(HeapQueue *queue);
