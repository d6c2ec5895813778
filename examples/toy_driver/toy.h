/* The driver of a toy accelerator, which adds up numbers slowly. It knows nothing of xsched.
 * Any thread may call any function. */
#ifndef TOY_H
#define TOY_H
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum { TOY_OK, TOY_BUSY, TOY_BAD_ARGUMENT, TOY_NO_MEMORY, TOY_LOG_FULL } ToyStatus;
typedef struct ToyQueue ToyQueue;

/* How long a command keeps the device. */
typedef struct {
    unsigned pieces, piece_us;
} ToyEffort;

/* Each command appends its sum. `count` may be read at any time. */
typedef struct {
    long *sums;
    size_t capacity, count;
} ToyLog;

/* There is one device, number 0. */
ToyStatus toyQueueCreate(int device, ToyQueue **queue);
ToyStatus toyQueueDestroy(ToyQueue *queue);

/* Returns at once. The values may be overwritten then, but the log must outlive the command. */
ToyStatus toySum(ToyQueue *queue, const int *values, size_t count, ToyEffort effort, ToyLog *log);

/* Waits for every command, then returns and clears the first failure. */
ToyStatus toyQueueWait(ToyQueue *queue);
/* TOY_BUSY until every command has ended. */
ToyStatus toyQueueQuery(ToyQueue *queue);

/* A paused queue starts no further piece. */
ToyStatus toyQueuePause(ToyQueue *queue);
ToyStatus toyQueueContinue(ToyQueue *queue);
/* A frozen queue stops in the middle of a piece. */
ToyStatus toyQueueFreeze(ToyQueue *queue);
ToyStatus toyQueueThaw(ToyQueue *queue);

#ifdef __cplusplus
}
#endif
#endif
