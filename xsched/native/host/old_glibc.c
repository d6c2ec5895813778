/* The functions that glibc 2.28 lacks. Each library has a hidden copy, which it calls in place of
 * glibc's: see old_glibc.h. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Defines the function under a C name of its own, since the headers have declared the real one. */
#define OUR(type, name, ...)                                                                       \
    __attribute__((visibility("hidden"))) type xs_our_##name(__VA_ARGS__) __asm__(#name);          \
    type xs_our_##name(__VA_ARGS__)

#if defined(__x86_64__) || defined(__aarch64__)
OUR(int, fstatat, int folder, const char *path, struct stat *status, int flags) {
    return syscall(SYS_newfstatat, folder, path, status, flags);
}

OUR(int, stat, const char *path, struct stat *status) {
    return xs_our_fstatat(AT_FDCWD, path, status, 0);
}

OUR(int, lstat, const char *path, struct stat *status) {
    return xs_our_fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

OUR(int, fstat, int fd, struct stat *status) { return syscall(SYS_fstat, fd, status); }
#endif

OUR(pid_t, gettid, void) { return syscall(SYS_gettid); }

OUR(int, tgkill, pid_t process, pid_t thread, int signal) {
    return syscall(SYS_tgkill, process, thread, signal);
}

/* Looks for it until it is found, and leaves no error for the program's dlerror. */
static void *real(void **found, const char *name) {
    void *function = __atomic_load_n(found, __ATOMIC_RELAXED) ?: dlsym(RTLD_DEFAULT, name);
    if (!function) dlerror();
    __atomic_store_n(found, function, __ATOMIC_RELAXED);
    return function;
}

OUR(int, pthread_cond_clockwait, pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
    const struct timespec *until) {
    static void *found;
    __typeof__(xs_our_pthread_cond_clockwait) *wait = real(&found, "pthread_cond_clockwait");
    if (wait) return wait(condition, mutex, clock, until);
    struct timespec now, day;
    clock_gettime(clock, &now);
    clock_gettime(CLOCK_REALTIME, &day);
    long nanoseconds = day.tv_nsec + until->tv_nsec - now.tv_nsec + 1000000000;
    day.tv_sec += until->tv_sec - now.tv_sec + nanoseconds / 1000000000 - 1;
    day.tv_nsec = nanoseconds % 1000000000;
    return pthread_cond_timedwait(condition, mutex, &day);
}

static void *find_object;

bool xs_glibc_finds_objects(void) { return real(&find_object, "_dl_find_object"); }

OUR(int, _dl_find_object, void *address, void *result) {
    int (*find)(void *, void *) = __atomic_load_n(&find_object, __ATOMIC_RELAXED);
    return find ? find(address, result) : -1;
}
