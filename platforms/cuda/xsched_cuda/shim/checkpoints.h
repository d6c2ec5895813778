/* What port.toml calls to swap a process. */
#pragma once
#include "streams.h"

/* 0 if the driver fails. */
uint64_t size_of_device(CUdevice device);
uint64_t size_of_current_device(void);

/* These take the GPU's key. The first finds the driver's calls, and gives NULL if all is well. */
const char *why_no_checkpoints(const char *device);
CUresult checkpoint_self(const char *device);
CUresult restore_self(const char *device);

/* In free_memory.c. False if there is no answer. */
bool find_free_bytes(const char *device, uint64_t *bytes);
