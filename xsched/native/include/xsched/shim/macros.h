/* Shorthands that the core and the shims share. */
#pragma once
#include "host.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

#define XS_US 1000ull
#define XS_MS 1000000ull
#define XS_MIN(a, b) ((a) < (b) ? (a) : (b))
#define XS_MAX(a, b) ((a) > (b) ? (a) : (b))

/* For fields that another thread or process writes. They promise no order among themselves. */
#define XS_LOAD(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define XS_STORE(field, value) __atomic_store_n(&(field), (value), __ATOMIC_RELAXED)

/* Holds a mutex until the end of the block. */
#define XS_LOCKED(mutex)                                                                           \
    pthread_mutex_t *xs_locked __attribute__((cleanup(xs_unlock))) = (mutex);                      \
    pthread_mutex_lock(xs_locked)
static inline void xs_unlock(pthread_mutex_t **mutex) { pthread_mutex_unlock(*mutex); }

/* Puts errno back at the end of the block. */
#define XS_KEEP_ERRNO int xs_errno __attribute__((cleanup(xs_restore_errno))) = errno
static inline void xs_restore_errno(const int *saved) { errno = *saved; }

/* Mixes a value into a command's key. Start from 0. Each launch does this several times. */
static inline uint64_t xs_key(uint64_t key, uint64_t value) {
    key = (key ^ value ^ 0x2545f4914f6cdd1dull) * 0x9e3779b97f4a7c15ull;
    return key ^ key >> 29;
}

/* A word as the key of an XsMap. */
#define XS_KEY(word) ((const void *)(uintptr_t)(word))

/* A driver's handle of any type as a word, and back. One of over 8 bytes does not compile. */
#define XS_WORD(value)                                                                             \
    __extension__({                                                                                \
        __typeof__(value) xs_handle = (value);                                                     \
        uint64_t xs_word = 0;                                                                      \
        memcpy(&xs_word, &xs_handle, sizeof xs_handle + 0 * sizeof(char[9 - sizeof xs_handle]));   \
        xs_word;                                                                                   \
    })
#define XS_HANDLE(type, word)                                                                      \
    __extension__({                                                                                \
        __typeof__(type) xs_handle;                                                                \
        memcpy(&xs_handle, &(word), sizeof xs_handle);                                             \
        xs_handle;                                                                                 \
    })

/* Adds a string or an integer to a device's key. */
#ifdef __cplusplus
static inline void XS_DEVICE_PART(XsDeviceKey *key, const char *text) { xs_device_text(key, text); }
static inline void XS_DEVICE_PART(XsDeviceKey *key, long long n) { xs_device_number(key, n); }
#else
#define XS_DEVICE_PART(key, value)                                                                 \
    _Generic(value,                                                                                \
        char *: xs_device_text,                                                                    \
        const char *: xs_device_text,                                                              \
        default: xs_device_number)(key, value)
#endif
