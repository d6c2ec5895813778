/* Paths and sizes as a user's variables give them. The shims, the launcher and Python (through
 * _base/settings.py) all ask here, so that they cannot disagree. It needs nothing but libc. */
#pragma once
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/* Each writes a path, and returns 0 or an errno. The path then names what is at fault. */

/* The user's home. One who has none, as in many containers, gets a private folder in /tmp. */
int xs_home_folder(char path[PATH_MAX]);
/* It may not exist yet. */
int xs_cache_folder(char path[PATH_MAX]);
/* The socket of the server that a machine's users share. */
int xs_shared_socket(char path[PATH_MAX]);
/* The socket of the server that this process should use. */
int xs_socket_path(char path[PATH_MAX]);

/* Reads a size such as "1.5 GiB". Returns 0, EINVAL, or ERANGE unless it is 0, or 1 to 2^60. */
int xs_parse_size(const char *text, uint64_t *bytes);
