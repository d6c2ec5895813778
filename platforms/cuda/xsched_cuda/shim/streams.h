/* What port.toml calls. */
#pragma once
#include "driver.h"

#include <xsched/shim.h>

void begin_capture(void);
void end_capture(bool has_ended);
bool is_capturing(void);

/* Some stream's handle may now be another context's. */
void forget_contexts(void);
/* The same, if there is a context to end. Returns that. */
CUcontext end_context(CUcontext context);
/* This thread has made the context current. NULL stands for one that we were not told. */
void switch_context(CUcontext context);
/* NULL if a launch must go straight to the driver: it will be captured, or refused. */
CUcontext context_unless_capturing(CUstream stream);
CUcontext current_context(void);

/* Each is empty if the driver fails, and lasts until this thread's next. */
const char *key_of_device(CUdevice device);
const char *key_of_current_device(void);
const char *key_of_context(CUcontext context);

void start_thread(CUcontext context);
CUresult create_event(CUcontext context, CUevent *event);
CUresult record_event(CUevent event, CUstream stream);

void retain_primary(CUdevice device, CUcontext context);
CUcontext primary_context(CUdevice device);
bool is_last_release(CUdevice device);
/* The context, if this release may be its last. */
CUcontext release_primary(CUdevice device);
