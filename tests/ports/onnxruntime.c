#include "loop.h"

#include <onnxruntime_c_api.h>

static const OrtApi *ort;
static OrtSession *session;
static OrtMemoryInfo *memory;
static OrtValue *input;
static OrtIoBinding *binding;

static void prepare(const char *model, long size) {
    OrtEnv *environment;
    OrtSessionOptions *options;
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    CHECK(!ort->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "loop", &environment));
    CHECK(!ort->DisableTelemetryEvents(environment) && !ort->CreateSessionOptions(&options));
    CHECK(!ort->CreateSession(environment, model, options, &session));
    CHECK(!ort->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
    CHECK(!ort->CreateTensorWithDataAsOrtValue(
        memory, make_input(size), size * WIDTH * sizeof(float), (int64_t[]){size, WIDTH}, 2,
        ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
    CHECK(!ort->CreateIoBinding(session, &binding) && !ort->BindInput(binding, "x", input));
}

static OrtStatus *run(const char *name, OrtValue **output) {
    const OrtValue *inputs[] = {input};
    return ort->Run(session, NULL, &name, inputs, 1, (const char *[]){"y"}, 1, output);
}

/* Each way in turn. */
static unsigned run_job(void) {
    static int jobs;
    static OrtValue *output;
    void *data;
    if (jobs++ % 2)
        CHECK(!ort->BindOutput(binding, "y", output) &&
              !ort->RunWithBinding(session, NULL, binding));
    else
        CHECK(!run("x", &output));
    CHECK(!ort->GetTensorMutableData(output, &data));
    return checksum(data);
}

static void report(const char *what, OrtStatus *status) {
    CHECK(status);
    printf("%s: %d %s\n", what, ort->GetErrorCode(status), ort->GetErrorMessage(status));
}

static void make_mistakes(void) {
    OrtValue *output = NULL;
    report("a wrong name", run("z", &output));
    report("no output bound", ort->RunWithBinding(session, NULL, binding));
    printf("then: %08x\n", run_job());
}
