/* The interface of XSched, for programs that were written for it. New programs use <xsched.h>.
 * Build with `xsched config --cflags --libs`. */
#pragma once
#include "xsched/hint.h"
#include "xsched/types.h"
#include "xsched/xqueue.h"
