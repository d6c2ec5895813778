#include <xsched/shim/settings.h>

#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SHARED_FOLDER "/run/xsched"

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static int append(char path[PATH_MAX], const char *text) {
    if (strlen(path) + strlen(text) >= PATH_MAX) return ENAMETOOLONG;
    strcat(path, text);
    return 0;
}

static int set(char path[PATH_MAX], const char *text) {
    *path = 0;
    return append(path, text);
}

/* Anyone could have made it first, so EPERM means that it is another user's. */
static int private_folder(char path[PATH_MAX]) {
    struct stat status;
    snprintf(path, PATH_MAX, "/tmp/xsched-%u", geteuid());
    if (mkdir(path, 0700) != 0 && errno != EEXIST) return errno;
    if (lstat(path, &status) != 0) return errno;
    return status.st_uid == geteuid() ? 0 : EPERM;
}

/* Docker gives an unknown user the home "/", and Debian gives services "/nonexistent". */
static bool is_home(const char *path) {
    struct stat status;
    return path && *path == '/' && stat(path, &status) == 0 && S_ISDIR(status.st_mode) &&
           (status.st_uid == geteuid() || eaccess(path, W_OK) == 0);
}

int xs_home_folder(char path[PATH_MAX]) {
    struct passwd entry, *found = NULL;
    char texts[4096];
    const char *home = variable("HOME");
    if (!home) getpwuid_r(geteuid(), &entry, texts, sizeof texts, &found);
    if (found) home = found->pw_dir;
    return is_home(home) ? set(path, home) : private_folder(path);
}

int xs_cache_folder(char path[PATH_MAX]) {
    const char *chosen = variable("XSCHED_CACHE_DIR"), *base = variable("XDG_CACHE_HOME");
    if (chosen) return set(path, chosen);
    if (base && *base == '/') return set(path, base) ?: append(path, "/xsched");
    return xs_home_folder(path) ?: append(path, "/.cache/xsched");
}

int xs_shared_socket(char path[PATH_MAX]) { return set(path, SHARED_FOLDER "/socket"); }

/* XDG_RUNTIME_DIR plays no part: a user's cron jobs lack it, and must meet the same server. */
int xs_socket_path(char path[PATH_MAX]) {
    const char *chosen = variable("XSCHED_SOCKET");
    if (chosen) return set(path, chosen);
    if (access(SHARED_FOLDER "/", X_OK) == 0) return xs_shared_socket(path);
    return private_folder(path) ?: append(path, "/socket");
}

static bool is_digit(char character) { return '0' <= character && character <= '9'; }

/* strtod would go by the program's locale. */
int xs_parse_size(const char *text, uint64_t *bytes) {
    static const char PREFIXES[] = "kmgt";
    long double size = 0, divisor = 1;
    int digits = 0, end = 0;
    text += strspn(text, " \t\r\n");
    for (; is_digit(*text); digits++) size = size * 10 + (*text++ - '0');
    if (*text == '.')
        for (text++; is_digit(*text); digits++, divisor *= 10) size = size * 10 + (*text++ - '0');
    char unit[4] = "";
    sscanf(text, " %n%3[a-zA-Z] %n", &end, unit, &end);
    if (!digits || digits > 40 || text[end]) return EINVAL;
    const char *prefix = *unit ? strchr(PREFIXES, *unit | ' ') : NULL;
    const char *rest = unit + !!prefix;
    bool is_decimal = strcasecmp(rest, "b") == 0;
    if (*rest && !is_decimal && !(prefix && strcasecmp(rest, "ib") == 0)) return EINVAL;
    for (int steps = prefix ? prefix - PREFIXES + 1 : 0; steps--;) size *= is_decimal ? 1000 : 1024;
    size /= divisor;
    if (!(size == 0 || (1 <= size && size <= 0x1p60L))) return ERANGE;
    *bytes = size;
    return 0;
}
