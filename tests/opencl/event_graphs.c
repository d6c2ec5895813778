/* Random commands that wait for each other and for events of the program's, which it then sets in a
 * random order. Usage: event_graphs FIRST_SEED COUNT
 *
 * After each event it waits for a command that this has freed, so it hangs if one is forgotten. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define REQUIRE(condition)                                                                         \
    ((condition)                                                                                   \
         ? (void)0                                                                                 \
         : (fprintf(stderr, "seed %d, line %d: %s\n", seed, __LINE__, #condition), _exit(1)))
#define CHECK(call) REQUIRE((call) == CL_SUCCESS)

/* More commands than may wait behind gates. */
enum { QUEUES = 3, OWN_EVENTS = 200, NODES = OWN_EVENTS + 600, MOST_AWAITED = 2 };
enum { GROUPS = 8, HANG_S = 60 };

typedef struct {
    cl_command_queue handle;
    bool is_in_order;
    int barrier; /* the latest, or 0 */
} Queue;

static Queue queues[QUEUES];

/* The program's events come first, and then its commands. */
static struct Node {
    cl_event event;
    int after[MOST_AWAITED + 1], after_count; /* with the barrier before it */
    Queue *queue;
    bool follows_all; /* of its queue's earlier commands */
    bool is_free;
} nodes[NODES];

static int seed;
static cl_device_id device;
static cl_context context;
static cl_kernel kernel;

static int below(int bound) { return lrand48() % bound; }

static cl_int status_of(int node) {
    cl_int status;
    CHECK(clGetEventInfo(nodes[node].event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status,
                         &status, NULL));
    return status;
}

/* Drivers differ in what a marker waits for, so with those we know only what is surely free. */
static bool has_markers(void) { return seed % 2; }

static void enqueue(Queue *queue, int node) {
    struct Node *own = &nodes[node];
    cl_event events[MOST_AWAITED];
    int count = own->after_count = below(MOST_AWAITED + 1), kind = below(100);
    for (int i = 0; i < count; i++)
        events[i] = nodes[own->after[i] = below(below(2) ? node : OWN_EVENTS)].event;
    const cl_event *list = count ? events : NULL;
    own->queue = queue;
    own->follows_all = queue->is_in_order || (has_markers() && kind < 4);
    if (queue->barrier) own->after[own->after_count++] = queue->barrier;
    if (!has_markers() || kind >= 4) {
        CHECK(clEnqueueNDRangeKernel(queue->handle, kernel, 1, NULL, &(size_t){GROUPS},
                                     &(size_t){1}, count, list, &own->event));
    } else if (kind) {
        CHECK(clEnqueueMarkerWithWaitList(queue->handle, count, list, &own->event));
    } else {
        CHECK(clEnqueueBarrierWithWaitList(queue->handle, count, list, &own->event));
        queue->barrier = node;
    }
}

/* Returns one of the commands that have just become free, or 0. */
static int spread_freedom(void) {
    bool has_unfree[QUEUES] = {0};
    int chosen = 0, count = 0;
    for (int node = OWN_EVENTS; node < NODES; node++) {
        struct Node *own = &nodes[node];
        bool is_new = !own->is_free && !(own->follows_all && has_unfree[own->queue - queues]);
        for (int i = 0; i < own->after_count; i++) is_new &= nodes[own->after[i]].is_free;
        own->is_free |= is_new;
        has_unfree[own->queue - queues] |= !own->is_free;
        if (is_new && !below(++count)) chosen = node;
    }
    return chosen;
}

static void set_one_and_wait(void) {
    int own;
    while (nodes[own = below(OWN_EVENTS)].is_free) continue;
    nodes[own].is_free = true;
    CHECK(clSetUserEventStatus(nodes[own].event, CL_COMPLETE));
    int freed = spread_freedom(), any = below(NODES);
    if (freed && below(2)) CHECK(clWaitForEvents(1, &nodes[freed].event));
    while (freed && status_of(freed) > CL_COMPLETE) usleep(20);
    REQUIRE(has_markers() || nodes[any].is_free || status_of(any) > CL_RUNNING);
}

static void play(void) {
    int used = 1 + below(QUEUES);
    for (int q = 0; q < used; q++) {
        bool is_in_order = q && below(2);
        cl_queue_properties properties[] = {
            CL_QUEUE_PROPERTIES, is_in_order ? 0 : CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0};
        queues[q] = (Queue){clCreateCommandQueueWithProperties(context, device, properties, NULL),
                            is_in_order};
        REQUIRE(queues[q].handle);
    }
    for (int node = 0; node < NODES; node++) {
        nodes[node] = (struct Node){node < OWN_EVENTS ? clCreateUserEvent(context, NULL) : NULL};
        if (node >= OWN_EVENTS) enqueue(&queues[below(used)], node);
    }
    for (int q = 0; q < used; q++) CHECK(clFlush(queues[q].handle));
    for (int i = 0; i < OWN_EVENTS; i++) set_one_and_wait();
    for (int q = 0; q < used; q++)
        CHECK(clFinish(queues[q].handle) || clReleaseCommandQueue(queues[q].handle));
    for (int node = 0; node < NODES; node++)
        CHECK(status_of(node) || clReleaseEvent(nodes[node].event));
}

int main(int argc, char **argv) {
    const char *source = "kernel void nothing(void) {}";
    cl_platform_id platform;
    REQUIRE(argc == 3);
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    REQUIRE(kernel = clCreateKernel(program, "nothing", NULL));
    for (seed = atoi(argv[1]); seed < atoi(argv[1]) + atoi(argv[2]); seed++) {
        printf("%d\n", seed), fflush(stdout);
        alarm(HANG_S);
        srand48(seed);
        play();
    }
}
