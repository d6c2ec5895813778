/* Lets what is built here load with glibc 2.28, as in a container whose image is older than the
 * host.
 *
 * It is included in front of every file of the library and of each shim, and old_glibc.c is linked
 * to them. Later versions moved these functions, unchanged, into libc under a new symbol version,
 * and still have the old. tests/jobs/test_old_glibc.py names any other that is too new.
 */
#pragma once

#if defined(__x86_64__)
#define XS_FIRST_GLIBC "GLIBC_2.2.5"
#define XS_FIRST_TIMERS "GLIBC_2.3.3"
#elif defined(__aarch64__)
#define XS_FIRST_GLIBC "GLIBC_2.17"
#define XS_FIRST_TIMERS XS_FIRST_GLIBC
#endif

#ifdef XS_FIRST_GLIBC
#define XS_AS_OF(version, name) __asm__(".symver " #name ", " #name "@" version)
XS_AS_OF(XS_FIRST_GLIBC, dladdr);
XS_AS_OF(XS_FIRST_GLIBC, dlclose);
XS_AS_OF(XS_FIRST_GLIBC, dlerror);
XS_AS_OF(XS_FIRST_GLIBC, dlopen);
XS_AS_OF(XS_FIRST_GLIBC, dlsym);
XS_AS_OF(XS_FIRST_GLIBC, dlvsym);
XS_AS_OF(XS_FIRST_GLIBC, pthread_create);
XS_AS_OF(XS_FIRST_GLIBC, pthread_detach);
XS_AS_OF(XS_FIRST_GLIBC, pthread_getspecific);
XS_AS_OF(XS_FIRST_GLIBC, pthread_join);
XS_AS_OF(XS_FIRST_GLIBC, pthread_key_create);
XS_AS_OF(XS_FIRST_GLIBC, pthread_mutex_timedlock);
XS_AS_OF(XS_FIRST_GLIBC, pthread_mutex_trylock);
XS_AS_OF(XS_FIRST_GLIBC, pthread_mutexattr_init);
XS_AS_OF(XS_FIRST_GLIBC, pthread_mutexattr_settype);
XS_AS_OF(XS_FIRST_GLIBC, pthread_once);
XS_AS_OF(XS_FIRST_GLIBC, pthread_rwlock_rdlock);
XS_AS_OF(XS_FIRST_GLIBC, pthread_rwlock_unlock);
XS_AS_OF(XS_FIRST_GLIBC, pthread_rwlock_wrlock);
XS_AS_OF(XS_FIRST_GLIBC, pthread_setspecific);
XS_AS_OF(XS_FIRST_GLIBC, pthread_sigmask);
XS_AS_OF(XS_FIRST_TIMERS, timer_create);
XS_AS_OF(XS_FIRST_TIMERS, timer_delete);
XS_AS_OF(XS_FIRST_TIMERS, timer_settime);

/* Since 2.38 the headers ask for variants of these that also read binary numbers, which we never
 * do. */
#define XS_BEFORE_C23(name) __asm__(".symver __isoc23_" #name ", " #name "@" XS_FIRST_GLIBC)
XS_BEFORE_C23(fscanf);
XS_BEFORE_C23(sscanf);
XS_BEFORE_C23(strtol);
XS_BEFORE_C23(strtoll);
XS_BEFORE_C23(strtoul);
XS_BEFORE_C23(strtoull);
#endif

/* Whether _dl_find_object works, which came in 2.35. Ask before a signal handler calls that. */
#ifndef __cplusplus
__attribute__((visibility("hidden"))) _Bool xs_glibc_finds_objects(void);
#endif
