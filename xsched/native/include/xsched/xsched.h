/* The interface of XSched. <xsched.h> has all of it, and a few calls more.
 * Build with `xsched config --cflags --libs`. */
#pragma once
#include "xsched/hint.h"
#include "xsched/types.h"
#include "xsched/xqueue.h"
