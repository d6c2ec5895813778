/* Level 2 launches a hidden twin of a long kernel: the same source, built with one more kernel that
 * calls the program's own unless its work-group has been told to leave. */
#pragma once
#include "shim.h"

/* The work-groups past this many run in the first slice, whatever they are told. */
enum { MAX_CLAIMS = 1 << 20 };
/* A slice is bounded in this many parts of its launch, since only the device may know how many
 * work-groups that has. */
enum { WHOLE = 3 << 10 };
/* A twin's last arguments: see guard.cl. */
enum { STOP_ARGUMENT, CLAIMS_ARGUMENT, TICKET_ARGUMENT, LIMIT_ARGUMENT };

typedef struct {
    uint64_t low, high;
} Digest;

/* How a program was built. */
typedef struct {
    char *source, *options;
    Digest surroundings; /* of what else the compiler read; zero if nothing */
} Recipe;

typedef struct {
    unsigned references; /* the program's own, and one for each kernel */
    cl_program handle;
    bool from_binary;
    Digest binary, surroundings;
    uint64_t build;

    pthread_mutex_t lock; /* guards the rest */
    cl_device_id device;  /* set once a twin has been tried */
    cl_program twin;
    const char *why_whole;
    bool may_wait_on_groups, may_see_groups;
} Program;

typedef struct {
    enum { UNSET, VALUE, NO_VALUE, SVM_POINTER, USM_POINTER, SETTING } kind;
    cl_uint index; /* or, for a setting, its name */
    unsigned magnitude;
    size_t size, capacity;
    void *value;
} Argument;

typedef struct {
    unsigned references;
    cl_kernel handle;
    Program *program;
    char name[256];
    const char *traced_name;
    uint64_t key;      /* of its name and its arguments' magnitudes, on which its time may depend */
    uint64_t twin_key; /* of its last launch in slices */
    const char *why_whole;
    cl_uint argument_count, slots; /* the settings of clSetKernelExecInfo follow the arguments */
    Argument arguments[];
} Kernel;

/* sources.c: the recipes of binaries that programs have saved. */
/* False without libxxhash. */
bool digest_of(const void *data, size_t size, Digest *digest);
void remember_recipe(Digest binary, const Recipe *recipe);
bool recall_recipe(Digest binary, Recipe *recipe);
void free_recipe(Recipe *recipe);
/* The whole file, with a NUL after it; NULL if it can't be read or is longer than `limit`. */
char *read_file(const char *path, size_t limit, size_t *size);

/* text.c: all that the compiler could read for a recipe, and more. Returns why that is unknown, or
 * NULL. `text` is to be freed either way. No option may define a word of `reserved`. */
const char *gather_text(const Recipe *recipe, const char *reserved, char **text, Digest *around);
/* Finds `word` where it is not part of a longer name. */
const char *find_word(const char *text, const char *word);

/* programs.c. NULL when memory runs out. */
Program *hold_program(cl_program handle);
Program *hold_if_followed(cl_program handle);
Program *follow_program(cl_program handle);
void follow_binary(cl_program handle, cl_uint count, const unsigned char **binaries,
                   const size_t *lengths);
void note_build(cl_program handle, const char *options);
void note_binaries(cl_program handle, unsigned char **binaries);
void drop_program(Program *program);
/* Returns why there is none, or NULL. */
const char *find_recipe(Program *program, cl_device_id device, Recipe *recipe);

/* kernels.c */
Kernel *find_kernel(cl_kernel handle);
Kernel *follow_kernel(cl_kernel handle);
void follow_clone(cl_kernel source, cl_kernel handle);
void hold_kernel(Kernel *kernel);
/* If `status` is success. Returns it. */
cl_int keep_argument(cl_int status, cl_kernel handle, int kind, cl_uint index, size_t size,
                     const void *value);
bool copy_arguments(const Kernel *kernel, cl_kernel twin);

/* twin.c. Makes a new twin, with the kernel's present arguments. Returns why it can't, or NULL. */
const char *make_twin(Kernel *kernel, const Queue *queue, Range range, cl_kernel *twin);

/* slicing.c. Launches the kernel's twin, and gives its status. Or else returns why the kernel is to
 * run whole, in which case nothing has been enqueued. */
const char *launch_in_slices(const XsLaunch *launch, Kernel *kernel, Range range, cl_int *status);
