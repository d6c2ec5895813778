#include "late.h"

#include <stdio.h>

static _Thread_local XsLateError taken;

bool xs_late_keep(XsLateError *error, const XsDriver *driver, int64_t status) {
    if (status == driver->ok || error->status != driver->ok) return false;
    const char *text = driver->last_error ? driver->last_error() : NULL;
    error->status = status;
    snprintf(error->text, sizeof error->text, "%s", text ? text : "");
    return true;
}

int64_t xs_late_take(XsLateError *error, const XsDriver *driver) {
    int64_t status = error->status;
    if (status != driver->ok) taken = *error;
    error->status = driver->ok;
    return status;
}

const char *xs_late_error(void) { return *taken.text ? taken.text : NULL; }
void xs_forget_late_error(void) { *taken.text = '\0'; }
