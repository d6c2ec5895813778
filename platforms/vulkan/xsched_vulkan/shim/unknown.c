/* A driver may be newer than the headers that we were built from. A command that we can't tape
 * must still keep its buffer whole, and a call on a queue must still keep its place. */
#include "shim.h"

/* More than any Vulkan function takes. On x86-64 and Arm64, integers and floats each fill their own
 * registers in order, and the rest go on the stack, so this passes on whatever the caller gave. */
typedef uintptr_t Word;
#define EIGHT(type, x)                                                                             \
    type x##0, type x##1, type x##2, type x##3, type x##4, type x##5, type x##6, type x##7
#define PARAMETERS void *object, EIGHT(Word, a), EIGHT(Word, b), EIGHT(double, f)
#define ARGUMENTS object, EIGHT(, a), EIGHT(, b), EIGHT(, f)
typedef Word Function(PARAMETERS);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *names[MAX_UNKNOWN_FUNCTIONS];

static bool is_command(const char *name) { return strncmp(name, "vkCmd", 5) == 0; }

__attribute__((noinline)) static Word pass_on(PARAMETERS, int index) {
    if (is_command(names[index]))
        keep_whole(object, names[index]);
    else
        flush_queue(object);
    return ((Function *)device_of(object)->unknown[index])(ARGUMENTS);
}

/* Their numbers are octal. */
#define EIGHT_OF(each, n)                                                                          \
    each(n##0) each(n##1) each(n##2) each(n##3) each(n##4) each(n##5) each(n##6) each(n##7)
#define SIXTY_FOUR_OF(each, n)                                                                     \
    EIGHT_OF(each, n##0)                                                                           \
    EIGHT_OF(each, n##1)                                                                           \
    EIGHT_OF(each, n##2)                                                                           \
    EIGHT_OF(each, n##3)                                                                           \
    EIGHT_OF(each, n##4) EIGHT_OF(each, n##5) EIGHT_OF(each, n##6) EIGHT_OF(each, n##7)
#define DEFINE(n)                                                                                  \
    static Word stub_##n(PARAMETERS) { return pass_on(ARGUMENTS, n); }
#define LIST(n) stub_##n,
SIXTY_FOUR_OF(DEFINE, 00)
SIXTY_FOUR_OF(DEFINE, 01)
static Function *const stubs[MAX_UNKNOWN_FUNCTIONS] = {SIXTY_FOUR_OF(LIST, 00)
                                                           SIXTY_FOUR_OF(LIST, 01)};

void *wrap_unknown(Device *device, const char *name, void *real) {
    if (!is_command(name) && strncmp(name, "vkQueue", 7)) return real;
    XS_LOCKED(&lock);
    for (int i = 0; i < MAX_UNKNOWN_FUNCTIONS; i++) {
        if (!names[i] && !(names[i] = strdup(name))) break;
        if (strcmp(names[i], name)) continue;
        device->unknown[i] = real;
        return stubs[i];
    }
    XS_STORE(device->has_unseen_commands, true);
    return real;
}
