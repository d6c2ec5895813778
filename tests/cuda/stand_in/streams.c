/* Streams and events. A destroyed one's handle goes to the next that is made. */
#include "driver.h"

static struct CUstream_st {
    Lane *lane;
    unsigned life;
} streams[1024];

static struct CUevent_st {
    CUcontext context;
    unsigned life;
    Point point;
    CUgraph capture; /* in which it was last recorded */
} events[1 << 14];

static _Thread_local struct CUstream_st per_thread[8];

CUresult find_lane(CUstream stream, Lane **lane) {
    if (!stream) stream = null_is_per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
    if (stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) {
        CUcontext context;
        TRY(current(&context));
        if (stream == CU_STREAM_LEGACY) return *lane = context->legacy, CUDA_SUCCESS;
        for (stream = per_thread; stream->lane && stream->lane->context != context;) stream++;
        if (!stream->lane || stream->life != context->life)
            *stream = (struct CUstream_st){make_lane(context, BLOCKING), context->life};
    }
    if (!stream->lane || stream->life != stream->lane->context->life) undefined("a dead stream");
    return *lane = stream->lane, CUDA_SUCCESS;
}

CUresult enqueue(CUstream stream, Command command) {
    Lane *lane;
    TRY(find_lane(stream, &lane));
    TRY(check_usable(lane));
    if (lane->capture)
        lane->capture->nodes[lane->capture->count++] = command;
    else
        submit(lane, command);
    return CUDA_SUCCESS;
}

CUresult do_cuStreamCreate(CUstream *made, unsigned flags) {
    CUcontext context;
    TRY(current(&context));
    for (*made = streams; (*made)->lane && (*made)->life == (*made)->lane->context->life;) ++*made;
    int kind = flags & CU_STREAM_NON_BLOCKING ? NON_BLOCKING : BLOCKING;
    **made = (struct CUstream_st){make_lane(context, kind), context->life};
    return CUDA_SUCCESS;
}

CUresult do_cuStreamCreateWithPriority(CUstream *made, unsigned flags, int priority) {
    return do_cuStreamCreate(made, flags);
}

CUresult do_cuStreamDestroy_v2(CUstream stream) {
    Lane *lane;
    if (stream <= CU_STREAM_PER_THREAD) return CUDA_ERROR_INVALID_HANDLE;
    TRY(find_lane(stream, &lane));
    return stream->lane = NULL, CUDA_SUCCESS;
}

CUresult do_cuStreamGetCtx(CUstream stream, CUcontext *context) {
    Lane *lane;
    TRY(find_lane(stream, &lane));
    return *context = lane->context, CUDA_SUCCESS;
}

static CUresult find_end(CUstream stream, Point *end) {
    Lane *lane;
    TRY(find_lane(stream, &lane));
    TRY(check_usable(lane));
    if (lane->capture) return invalidate(lane->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    TRY(check_unsafe_call());
    return *end = (Point){lane, lane->submitted}, CUDA_SUCCESS;
}

static CUresult query(Point point) {
    return point.lane && point.lane->ended < point.count ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult do_cuStreamQuery(CUstream stream) {
    Point end;
    TRY(find_end(stream, &end));
    return query(end);
}

CUresult do_cuStreamSynchronize(CUstream stream) {
    Point end;
    TRY(find_end(stream, &end));
    await(end.lane->kind == LEGACY ? submit(end.lane, (Command){0}) : end);
    return CUDA_SUCCESS;
}

/* ---- Events ---- */

static bool is_alive(CUevent event) {
    return event->context && event->life == event->context->life;
}

static CUresult check_event(CUevent event) {
    if (event && !is_alive(event)) undefined("a dead event");
    return event ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult do_cuEventCreate(CUevent *made, unsigned flags) {
    CUcontext context;
    TRY(current(&context));
    for (*made = events; is_alive(*made);)
        if (++*made == events + COUNT(events)) undefined("too many events");
    **made = (struct CUevent_st){context, context->life};
    return CUDA_SUCCESS;
}

CUresult do_cuEventDestroy_v2(CUevent event) {
    TRY(check_event(event));
    return event->context = NULL, CUDA_SUCCESS;
}

CUresult do_cuEventRecord(CUevent event, CUstream stream) {
    Lane *lane;
    TRY(check_event(event));
    TRY(find_lane(stream, &lane));
    if (lane->context != event->context) return CUDA_ERROR_INVALID_HANDLE;
    TRY(check_usable(lane));
    if (!(event->capture = lane->capture)) event->point = submit(lane, (Command){0});
    return CUDA_SUCCESS;
}

static CUresult check_query(CUevent event) {
    TRY(check_event(event));
    if (event->capture) return invalidate(event->capture, CUDA_ERROR_CAPTURED_EVENT);
    return check_unsafe_call();
}

CUresult do_cuEventQuery(CUevent event) { return check_query(event) ?: query(event->point); }

CUresult do_cuEventSynchronize(CUevent event) {
    TRY(check_query(event));
    await(event->point);
    return check_event(event);
}

CUresult do_cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    Lane *lane;
    TRY(check_event(event));
    TRY(find_lane(stream, &lane));
    TRY(check_usable(lane));
    if (lane->capture && lane->capture != event->capture)
        return invalidate(lane->capture, event->capture ? CUDA_ERROR_STREAM_CAPTURE_MERGE
                                                        : CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    if (!event->capture) return submit(lane, (Command){.after = event->point}), CUDA_SUCCESS;
    if (!event->capture->origin) return CUDA_ERROR_INVALID_VALUE;
    if (lane->kind == LEGACY) return invalidate(event->capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    return lane->capture = event->capture, CUDA_SUCCESS;
}
