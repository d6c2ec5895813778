#include "loop.h"

#include <openvino/c/openvino.h>
#include <pthread.h>
#include <semaphore.h>

static ov_compiled_model_t *compiled;
static ov_infer_request_t *request;
static float *values;

static void set_input(int64_t rows) {
    ov_shape_t shape;
    ov_tensor_t *tensor;
    CHECK(ov_shape_create(2, (int64_t[]){rows, WIDTH}, &shape) == OK);
    CHECK(ov_tensor_create_from_host_ptr(F32, shape, values, &tensor) == OK);
    CHECK(ov_infer_request_set_input_tensor(request, tensor) == OK);
}

static void prepare(const char *model, long size) {
    ov_core_t *core;
    CHECK(ov_core_create(&core) == OK);
    CHECK(ov_core_compile_model_from_file(core, model, "CPU", 0, &compiled) == OK);
    CHECK(ov_compiled_model_create_infer_request(compiled, &request) == OK);
    values = make_input(size);
    set_input(size);
}

static unsigned output(void) {
    ov_tensor_t *tensor;
    void *data;
    CHECK(!ov_infer_request_get_output_tensor(request, &tensor) && !ov_tensor_data(tensor, &data));
    unsigned sum = checksum(data);
    ov_tensor_free(tensor);
    return sum;
}

/* Each way in turn. */
static unsigned run_job(void) {
    static int jobs;
    if (jobs++ % 2)
        CHECK(ov_infer_request_infer(request) == OK);
    else
        CHECK(ov_infer_request_start_async(request) == OK && ov_infer_request_wait(request) == OK);
    return output();
}

static sem_t chain_ended;

static void start_again(void *left) {
    if (--*(int *)left)
        CHECK(ov_infer_request_start_async(request) == OK);
    else
        sem_post(&chain_ended);
}

static void *infer(void *unused) {
    CHECK(ov_infer_request_infer(request) == OK);
    return unused;
}

/* SIZE must make a job last well over 20 ms. */
static void make_mistakes(void) {
    printf("no request: %d\n", ov_infer_request_infer(NULL));
    printf("nothing to wait for: %d\n", ov_infer_request_wait(request));
    printf("first start: %d\n", ov_infer_request_start_async(request));
    printf("second start: %d\n", ov_infer_request_start_async(request));
    printf("infer while busy: %d\n", ov_infer_request_infer(request));
    printf("wait: %d\n", ov_infer_request_wait(request));

    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, infer, NULL) == 0);
    for (ov_tensor_t *tensor; ov_infer_request_get_output_tensor(request, &tensor) == OK;
         usleep(1000))
        ov_tensor_free(tensor);
    printf("start beside infer: %d\n", ov_infer_request_start_async(request));
    pthread_join(thread, NULL);

    int left = 5;
    ov_callback_t callback = {start_again, &left};
    set_input(1);
    sem_init(&chain_ended, 0, 0);
    CHECK(!ov_infer_request_set_callback(request, &callback) &&
          !ov_infer_request_start_async(request));
    sem_wait(&chain_ended);
    CHECK(ov_infer_request_wait(request) == OK);
    printf("a chain of callbacks: %08x\n", output());
    ov_infer_request_free(request);
}
