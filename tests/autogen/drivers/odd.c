#include "odd.h"

#include <errno.h>
#include <string.h>

#undef oddAlloc
#undef oddVersioned

int oddCounter;
__attribute__((constructor)) static void start(void) { oddCounter = oddDouble(21); }

int oddAlloc(size_t size) { return -(int)size; }
int oddAlloc_v2(size_t size) { return size; }
enum OddMode oddMode(enum OddMode mode, const struct OddShape *shape) { return mode + !shape; }
int oddUndeclared(void) { return 5; }
void oddFail(void) { errno = EDOM; }
int oddLabelled(int value) { return value + 64; }
int oddOldStyle(int a, int b) { return a - b; }
int oddDouble(int value) { return 2 * value; }
int oddTwice(int value) { return oddDouble(oddDouble(value)) + 1; }
int oddTail(int value) { return oddDouble(value); }
int (*oddPick(OddUnary fallback))(int) { return fallback; }

OddPoint oddMove(OddPoint point, float by[3], const OddUuid id, bool twice) {
    point.z += by[2] * (1 + twice) + id[3];
    return point;
}

int oddEach(int count, int (*visit)(int, void *), void *data) {
    int sum = 0;
    for (int i = 0; i < count; i++) sum += visit(i, data);
    return sum;
}

int oddFormatList(char *out, const char *format, va_list arguments) {
    return vsprintf(out, format, arguments);
}

int oddFormat(char *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = oddFormatList(out, format, arguments);
    va_end(arguments);
    return length;
}

int first_version(void) { return 1; }
int second_version(void) { return 2; }
__asm__(".symver first_version, oddVersioned@ODD_1\n.symver second_version, oddVersioned@@ODD_2");

static int extension(int value) { return value + 100; }
static int private_double(int value) { return 2 * value; }

OddProc oddGetProcAddress(const char *name) {
    if (strcmp(name, "oddExtension") == 0) return (OddProc)extension;
    return strcmp(name, "oddDouble") == 0 ? (OddProc)private_double : NULL;
}

int oddGetProcAddress_v2(const char *name, void **address, int version) {
    if (strcmp(name, "oddAlloc") != 0) return 1;
    *address = version == 2 ? (void *)oddAlloc_v2 : (void *)oddAlloc;
    return 0;
}
