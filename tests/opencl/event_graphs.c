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
enum { QUEUES = 3, OWN_EVENTS = 200, NODES = OWN_EVENTS + 600, MOST_AWAITED = 2, HANG_S = 60 };

/* The program's events come first, and then its commands. */
static struct Node {
    cl_event event;
    int after[MOST_AWAITED + 1], after_count; /* with the command before it, on a queue in order */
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

static void enqueue(cl_command_queue queue, int node, int previous) {
    struct Node *own = &nodes[node];
    cl_event list[MOST_AWAITED];
    size_t one = 1;
    int count = own->after_count = below(MOST_AWAITED + 1);
    for (int i = 0; i < count; i++)
        list[i] = nodes[own->after[i] = below(below(2) ? node : OWN_EVENTS)].event;
    if (previous) own->after[own->after_count++] = previous;
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, count, count ? list : NULL,
                                 &own->event));
}

/* Returns one of the commands that have just become free, or 0. */
static int spread_freedom(void) {
    int chosen = 0, count = 0;
    for (int node = OWN_EVENTS; node < NODES; node++) {
        bool is_new = !nodes[node].is_free;
        for (int i = 0; i < nodes[node].after_count; i++)
            is_new &= nodes[nodes[node].after[i]].is_free;
        nodes[node].is_free |= is_new;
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
    REQUIRE(nodes[any].is_free || status_of(any) > CL_RUNNING);
}

static void play(void) {
    cl_command_queue queues[QUEUES];
    int last[QUEUES] = {0}, used = 1 + below(QUEUES);
    bool is_in_order[QUEUES];
    for (int q = 0; q < used; q++) {
        is_in_order[q] = q && below(2);
        cl_queue_properties properties[] = {
            CL_QUEUE_PROPERTIES, is_in_order[q] ? 0 : CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0};
        REQUIRE(queues[q] = clCreateCommandQueueWithProperties(context, device, properties, NULL));
    }
    for (int node = 0; node < NODES; node++) {
        nodes[node] = (struct Node){node < OWN_EVENTS ? clCreateUserEvent(context, NULL) : NULL};
        if (node < OWN_EVENTS) continue;
        int q = below(used);
        enqueue(queues[q], node, is_in_order[q] ? last[q] : 0);
        last[q] = node;
    }
    for (int q = 0; q < used; q++) CHECK(clFlush(queues[q]));
    for (int i = 0; i < OWN_EVENTS; i++) set_one_and_wait();
    for (int q = 0; q < used; q++) CHECK(clFinish(queues[q]) || clReleaseCommandQueue(queues[q]));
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
