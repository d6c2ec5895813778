/* What libxsched offers to shims: the generated ones, and their hand-written handlers. It changes
 * from one version to the next, and shims are built again to match. Programs use <xsched.h>. */
#pragma once
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif
#include "shim/condition.h"
#include "shim/events.h"
#include "shim/fallback.h"
#include "shim/host.h"
#include "shim/memory.h"
#include "shim/ports.h"
#include "shim/queue.h"
#include "shim/settings.h"
#include "shim/swap.h"
#ifdef __cplusplus
}
#endif
#include "shim/macros.h"
