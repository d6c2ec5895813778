/* What port.toml calls to swap a process. */
#pragma once
#include "streams.h"

/* 0 if the driver fails. */
uint64_t size_of_device(CUdevice device);
uint64_t size_of_current_device(void);

/* Finds the driver's calls. NULL if it has them. */
const char *why_no_checkpoints(void);
CUresult checkpoint_self(void);
CUresult restore_self(void);
