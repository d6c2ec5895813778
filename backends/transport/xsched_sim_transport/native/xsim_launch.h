#ifndef XSIM_LAUNCH_H
#define XSIM_LAUNCH_H

#include "xsim.h"

#include <stdbool.h>
#include <sys/un.h>

XSIM_API int xsim_find_address(const char *name, struct sockaddr_un *address);
/* Connects to the device, and starts it if nobody listens there. */
XSIM_API int xsim_connect(const struct sockaddr_un *address, const char *model, const char *name,
                          int *connection, bool *started);

#endif
