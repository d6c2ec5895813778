/* A driver with a current context, default streams and events. A command has no length: it ends
 * once the flag that it was given is set, and those before it on its stream have ended. */
enum { FLOW_OK, FLOW_BUSY, FLOW_BAD, FLOW_VERSION = 30 };
typedef struct flow_context flow_context;
typedef struct flow_stream flow_stream;
typedef struct flow_event flow_event;
#define FLOW_SHARED ((flow_stream *)1)
#define FLOW_OWN ((flow_stream *)2)

int flow_open(int unit, flow_context **context);
int flow_close(flow_context *context);
void flow_use(flow_context *context);
flow_context *flow_current(void);
int flow_unit(flow_context *context);

int flow_stream_new(flow_stream **stream);
int flow_stream_free(flow_stream *stream);
int flow_sync(flow_stream *stream);
/* While a stream is taped, to record an event in it is a misuse. */
void flow_tape(flow_stream *stream, int on);
int flow_is_taped(flow_stream *stream);

/* A NULL stream is FLOW_SHARED, or in the _own variants FLOW_OWN. A tag of 0 is refused. */
int flow_launch(flow_stream *stream, char tag, const int *flag);
int flow_launch_own(flow_stream *stream, char tag, const int *flag);
int flow_launch_v2(flow_stream *stream, char tag, const int *flag);
int flow_launch_v2_own(flow_stream *stream, char tag, const int *flag);
int flow_launch_v3(flow_stream *stream, char tag, const int *flag);
/* The same, and then waits. */
int flow_run(flow_stream *stream, char tag, const int *flag);
/* Gives flow_launch_v2 from version 20, at an address that is no export's if `hidden`. */
int flow_get(const char *name, int version, int own, int hidden, void **address);

/* To use an event without its context being current is a misuse. */
int flow_event_new(flow_event **event);
int flow_event_record(flow_event *event, flow_stream *stream);
int flow_event_query(flow_event *event);
int flow_event_wait(flow_event *event);
int flow_event_free(flow_event *event);

typedef struct {
    char log[64]; /* the tags of the first launches */
    int launches, events, records, misuses;
} flow_facts;
flow_facts flow_look(void);
