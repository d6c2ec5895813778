/* A driver with contexts, numbered queues, tickets and nested arguments. A launch takes effect at
 * once, by appending to the queue's text, so a test sees exactly what it has been given. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum { TICK_FAILED = -1, TICK_REFUSED = -2, TICK_TIMEOUT = -3, TICK_OK = 1 } tick_status;
typedef struct tick_context tick_context;
typedef struct {
    const void *data;
    size_t size;
} tick_part;
typedef struct {
    const char *name;
    const tick_part *parts;
    int part_count;
} tick_job;
typedef char tick_code[2];

tick_context *tick_open(const char *card, int unit);
void tick_close(tick_context *context);
tick_status tick_queue_new(tick_context *context, int *queue);
tick_status tick_queue_free(tick_context *context, int queue);
/* A job named "bad" is refused. */
tick_status tick_submit(tick_context *context, int queue, const tick_job *job, uint64_t *ticket);
int64_t tick_mark(tick_context *context, int queue, const tick_code code);
tick_status tick_wait(tick_context *context, int queue, uint64_t ticket, int timeout_ms);
tick_status tick_flush(void);
void tick_separate(tick_context *context, int queue);
const char *tick_text(tick_context *context, int queue);
const char *tick_error(void);

#ifdef __cplusplus
}
#endif
