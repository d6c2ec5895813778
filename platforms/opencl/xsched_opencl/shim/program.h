/* Level 2 runs a long kernel as several ranges of work-groups. An offset alone would change what
 * get_group_id and its like return, so slices run a hidden twin of the program: the same source,
 * built after prelude.cl. */
#ifndef XSCHED_OPENCL_PROGRAM_H
#define XSCHED_OPENCL_PROGRAM_H
#include "queue.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

typedef struct {
    uint64_t low, high;
} Digest;

/* How a program was built. */
typedef struct {
    char *source, *options;
    Digest surroundings; /* of what else the compiler read */
} Recipe;

typedef enum { TWIN_UNASKED, TWIN_BUILDING, TWIN_SETTLED } TwinState;

/* One build of a program. Building it again makes a new record. */
typedef struct Program {
    unsigned holders;    /* the map, kernels and the builder */
    unsigned references; /* the program's own, and one for each kernel; under the map's lock */
    cl_program handle;
    enum { FROM_SOURCE, FROM_BINARY, FROM_ELSEWHERE } origin;
    Digest binary;
    uint64_t serial; /* of the build */
    Recipe recipe;   /* empty unless it was built from source */

    uint32_t state; /* a TwinState, and a futex. The rest is fixed once it is settled. */
    const char *why_whole;
    cl_program twin;
    cl_device_id device;
    unsigned field_bits;
    bool sees_groups; /* its results may depend on the size of a work-group */
    struct Program *next_to_build;
} Program;

typedef struct {
    enum { UNSET, VALUE, NO_VALUE, SVM_POINTER } kind;
    bool mirrored;
    size_t size, capacity;
    void *value;
} Argument;

typedef struct {
    unsigned references;
    cl_kernel handle;
    Program *program;
    uint64_t name_key;
    const char *why_whole;
    cl_uint argument_count;
    Argument *arguments; /* then the two kinds of clSetKernelExecInfo */

    pthread_mutex_t launching; /* guards the twin, which several queues may launch */
    cl_kernel twin;
    size_t twin_max_local, required_local[3];
} Kernel;

/* programs.c */
void hold_program(Program *program);
void drop_program(Program *program);
/* For a new kernel, which keeps its program known to us. Never NULL unless memory runs out. */
Program *attach_to_program(cl_program handle);
void detach_from_program(Program *program);
/* Makes a copy. False if we never saw the source. */
bool find_recipe(Program *program, Recipe *recipe);

/* kernels.c */
Kernel *find_kernel(cl_kernel handle);
/* With `launching`. Makes the kernel's twin and gives it the present arguments. */
bool prepare_twin_kernel(Kernel *kernel);

/* sources.c: the recipes of binaries that programs have saved. */
Digest digest_of(const void *data, size_t size);
void remember_recipe(Digest binary, const Recipe *recipe);
bool recall_recipe(Digest binary, Recipe *recipe);
void free_recipe(Recipe *recipe);
/* The whole file, with a NUL after it; NULL if it can't be read or is longer than `limit`. */
char *read_file(const char *path, size_t limit, size_t *size);

/* safety.c */
/* Covers every file that an #include could mean, and options from the environment, as they are now.
 */
Digest digest_surroundings(const Recipe *recipe);
/* Returns why slices might change the program's results, or NULL. */
const char *why_unsafe(const Recipe *recipe, bool *sees_groups);

/* twin.c */
/* Starts the build if need be, and waits so long for it. Returns NULL, or why there is no twin. */
const char *await_twin(Program *program, Queue *queue, uint64_t patience_ns);

/* A launch in work-groups, and the part of it that one slice covers. */
typedef struct {
    cl_uint dimensions;
    size_t groups[3], local[3], offset[3];
} Range;

/* Whether the offsets of a slice can carry this range, in fields of so many bits. */
bool can_describe(const Range *range, unsigned field_bits);
/* The global offset that tells prelude.cl of the range, and of the slice's first work-group. */
void describe_slice(const Range *range, const size_t start[3], unsigned field_bits,
                    size_t words[3]);

/* events.c. Makes the last slice's event report the times at which the first began. */
void stand_for_slices(cl_event last, cl_event first);

#endif
