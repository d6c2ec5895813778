/* Launches a kernel, whole or in slices. */
#include "program.h"

cl_int launch_kernel(XsLaunch *launch, cl_command_queue queue, cl_kernel kernel, Range range) {
    Kernel *known = launch->queue ? find_kernel(kernel) : NULL;
    bool is_sound = known && range.global && range.dimensions >= 1 && range.dimensions <= 3;
    uint64_t kind = known ? known->key : (uintptr_t)kernel, items = 1;
    for (cl_uint d = 0; is_sound && d < range.dimensions; d++) {
        is_sound = !__builtin_mul_overflow(items, range.global[d], &items) && items;
        kind = kind * 0x100000001b3 + (range.local ? range.local[d] : 0);
    }
    launch->command = xs_sized_command(kind, items);
    launch->command.name = known ? known->traced_name : NULL;
    cl_int for_twin = CL_SUCCESS;
    const char *why = is_sound ? launch_in_slices(launch, known, range, &for_twin) : "";
    if (!why || *why) xs_queue_count_launch(launch->queue, why);
    if (!why) return for_twin;
    launch->is_whole_launch = !*why;
    bool begun = xs_launch_begin(launch);
    cl_int status = CL(EnqueueNDRangeKernel)(
        queue, kernel, range.dimensions, range.offset, range.global, range.local,
        launch->wait_count, (const cl_event *)launch->wait_list, (cl_event *)launch->event);
    if (for_twin != CL_SUCCESS && status == CL_SUCCESS) known->why_whole = why;
    return begun ? xs_launch_end(launch, status) : status;
}

cl_int XEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                             const size_t *offset, const size_t *global, const size_t *local,
                             cl_uint count, const cl_event *list, cl_event *event) {
    XsLaunch launch = {xs_queue_of(queue), .wait_count = count, (void *const *)list,
                       (void **)event};
    return launch_kernel(&launch, queue, kernel, (Range){dimensions, offset, global, local});
}
