/* A plan, as xsched/_launch/plan.py describes it. */
#pragma once
#include <stdbool.h>
#include <string.h>

typedef struct {
    char *kind, *name, *value;
} Step;

static inline bool is(const char *a, const char *b) { return strcmp(a, b) == 0; }

/* Leaves a watcher beside this process, if the steps ask for one. `argv` is main's. */
void start_watcher(Step *steps, Step *end, char **argv);
