/* What the tenant needs of a driver. Each step changes a buffer in place, in a way that depends on
 * its number, so one that is lost, repeated or out of order gives a wrong result. */
#include <stdbool.h>

typedef struct Queue Queue;

/* Each of these reports a driver's error on stdout, and exits with status 3. */
void device_open(int variant);
Queue *queue_open(void);
void queue_close(Queue *queue);
void queue_step(Queue *queue);
/* Tenths of a second on the device, with no effect on the result. */
void queue_long_step(Queue *queue);
/* Makes the queue's later steps wait for the other's earlier ones, if the driver can. */
void queue_follow(Queue *queue, Queue *other);
/* Waits for the steps so far, and compares their result with the host's. */
bool queue_is_right(Queue *queue);
