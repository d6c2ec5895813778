/* What port.toml calls. */
#pragma once
#include "driver.h"

#include <xsched/shim.h>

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
