/* A header with the things that real ones hold. */
#ifndef ODD_H
#define ODD_H
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#define ODD_API __attribute__((visibility("default"), warn_unused_result))
#define ODD_VARIANT(name) name##_v2
#define oddAlloc ODD_VARIANT(oddAlloc)

#ifdef __cplusplus
extern "C" {
#endif

typedef struct __attribute__((packed, aligned(8))) {
    double x, y, z;
    char tag[5];
} OddPoint;
typedef unsigned char OddUuid[4];
typedef int OddUnary(int);
typedef void (*OddProc)(void);
enum OddMode { ODD_FAST, ODD_SLOW };
struct OddShape {
    enum { ODD_FLAT } kind;
    unsigned bits : 3;
    union {
        int whole;
        float part;
    };
};
extern int oddCounter;
void XPick(void); /* the name that oddPick's handler would have */
enum OddMode oddMode(enum OddMode mode, const struct OddShape *shape);

static inline int oddInline(int x) {
    __asm__ volatile("" ::: "memory");
    return __extension__({
        __typeof__(x) y = x;
        y + sizeof("}{");
    });
}

ODD_API int oddAlloc(size_t);
ODD_API OddPoint oddMove(const OddPoint point, float by[3], const OddUuid id, bool twice);
int oddEach(int count, int (*visit)(int index, void *data), void *__restrict data);
int (*oddPick(OddUnary fallback))(int);
int oddFormat(char *out, const char *format, ...) __attribute__((format(printf, 2, 3)));
int oddFormatList(char *out, const char *format, va_list arguments);
__attribute__((deprecated("old"))) void oddFail(void);
int oddLabelled(__typeof__(oddCounter) value) __asm__("oddLabelled64");
int oddOldStyle();
OddUnary oddDouble;
int oddTwice(int value);
int oddTail(int value);
int oddVersioned(void);
#define oddVersioned() (oddVersioned)()
int oddExtension(int value);
OddProc oddGetProcAddress(const char *name);
int oddGetProcAddress_v2(const char *name, void **address, int version);

#ifdef __cplusplus
}
#endif
#endif
