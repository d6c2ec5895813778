/* Graphs, whose nodes run in the order in which they were added, and their capture from streams. */
#include "driver.h"

static _Thread_local CUstreamCaptureMode thread_mode;

CUresult invalidate(CUgraph capture, CUresult status) {
    capture->invalidated = true;
    return status;
}

/* The legacy stream would depend on a blocking stream's capture. */
static CUgraph implicit_capture(Lane *lane) {
    for (Lane *other = lanes; other && lane->kind == LEGACY; other = other->next)
        if (other->capture && other->kind == BLOCKING && other->context == lane->context)
            return other->capture;
    return NULL;
}

CUresult check_usable(Lane *lane) {
    CUgraph implicit = implicit_capture(lane);
    if (implicit) return invalidate(implicit, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    bool is_broken = lane->capture && lane->capture->invalidated;
    return is_broken ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult check_unsafe_call(void) {
    for (Lane *lane = lanes; lane; lane = lane->next) {
        CUgraph capture = lane->capture;
        if (!capture || thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) continue;
        if (pthread_equal(capture->thread, pthread_self())
                ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                : capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == capture->mode)
            return invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
    return CUDA_SUCCESS;
}

CUresult do_cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    CUstreamCaptureMode before = thread_mode;
    return thread_mode = *mode, *mode = before, CUDA_SUCCESS;
}

CUresult do_cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *state) {
    Lane *lane;
    TRY(find_lane(stream, &lane));
    if (implicit_capture(lane)) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    *state = !lane->capture               ? CU_STREAM_CAPTURE_STATUS_NONE
             : lane->capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                          : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

CUresult do_cuGraphCreate(CUgraph *graph, unsigned flags) {
    return *graph = calloc(1, sizeof **graph), CUDA_SUCCESS;
}

CUresult do_cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
    Lane *lane;
    TRY(find_lane(stream, &lane));
    if (lane->kind == LEGACY) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (lane->capture) return CUDA_ERROR_ILLEGAL_STATE;
    do_cuGraphCreate(&lane->capture, 0);
    lane->capture->origin = lane;
    lane->capture->thread = pthread_self();
    lane->capture->mode = mode;
    return CUDA_SUCCESS;
}

CUresult do_cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    Lane *lane;
    TRY(find_lane(stream, &lane));
    CUgraph capture = lane->capture;
    if (!capture) return CUDA_ERROR_ILLEGAL_STATE;
    if (capture->origin != lane) return invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        !pthread_equal(capture->thread, pthread_self()))
        return invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    for (Lane *other = lanes; other; other = other->next)
        if (other->capture == capture) other->capture = NULL;
    capture->origin = NULL;
    *graph = capture->invalidated ? NULL : capture;
    return *graph ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult do_cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    return *count = graph->count, nodes ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

/* A graph is never freed, and serves as its own executable. */
CUresult do_cuGraphInstantiateWithFlags(CUgraphExec *made, CUgraph graph,
                                        unsigned long long flags) {
    return *made = (CUgraphExec)graph, CUDA_SUCCESS;
}

CUresult do_cuGraphInstantiate_v2(CUgraphExec *made, CUgraph graph, CUgraphNode *culprit, char *log,
                                  size_t room) {
    return do_cuGraphInstantiateWithFlags(made, graph, 0);
}

CUresult do_cuGraphDestroy(CUgraph graph) { return CUDA_SUCCESS; }
CUresult do_cuGraphExecDestroy(CUgraphExec graph) { return CUDA_SUCCESS; }

CUresult do_cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    CUgraph graph = (CUgraph)executable;
    if (!graph) return CUDA_ERROR_INVALID_VALUE;
    for (size_t i = 0; i < graph->count; i++) TRY(enqueue(stream, graph->nodes[i]));
    return CUDA_SUCCESS;
}
