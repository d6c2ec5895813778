/* Ranges of a dispatch's work-groups, which are numbered along x, then y, then z. */
#include "shim.h"

enum {
    FIRST_RANGES = 256, /* that a dispatch is cut into, until one has been timed */
    RETRY_EVERY = 32    /* so that one unlucky timing does not rule a size out for good */
};

static uint64_t round_up(uint64_t size, uint64_t unit) { return (size + unit - 1) / unit * unit; }

uint64_t fewest_in_range(const Device *device) {
    return device->is_cpu ? device->groups_at_once : 2;
}

/* One that may not fill the device takes longer for each work-group, so it is timed apart. */
XsCommand range_command(const Device *device, const Step *step, uint64_t size) {
    if (size >= XS_MIN(device->groups_at_once, step->work.units))
        return (XsCommand){step->work.key, size};
    return xs_sized_command(step->work.key, size);
}

/* We can only guess how many work-groups fill a GPU. So while even that many take too long, they
 * are halved for as long as that nearly halves their time. */
static uint64_t halve_while_it_helps(Queue *queue, const Step *step, uint64_t window_ns) {
    Device *device = queue->device;
    uint64_t size = XS_MIN(device->groups_at_once, step->work.units);
    uint64_t ns = xs_queue_estimate_ns(queue->core, range_command(device, step, size));
    for (; ns > window_ns * 3 / 2 && size / 2 >= fewest_in_range(device); size /= 2) {
        uint64_t half_ns = xs_queue_estimate_ns(queue->core, range_command(device, step, size / 2));
        /* The whole can't take longer than its halves, so its estimate is from some old stall. */
        if (half_ns && 2 * half_ns <= window_ns * 3 / 2) break;
        if (half_ns > ns * 2 / 3) return ++queue->halvings_refused % RETRY_EVERY ? size : size / 2;
        ns = half_ns;
    }
    return size;
}

uint64_t range_size(Queue *queue, const Step *step, uint64_t granule, uint64_t window_ns) {
    uint64_t groups = step->work.units, fill = queue->device->groups_at_once;
    uint64_t ns = xs_queue_estimate_ns(queue->core, step->work);
    uint64_t size = ns ? XS_MIN((double)groups * window_ns / ns, groups) : groups / FIRST_RANGES;
    if (size < fill)
        size = halve_while_it_helps(queue, step, window_ns);
    else
        size = (size + fill / 2) / fill * fill;
    return round_up(size, granule ?: 1);
}

/* A range is a box, or up to five: the ends of a row and of a plane, whole planes, and the starts.
 */
void dispatch_range(Device *device, VkCommandBuffer buffer, const Step *step, uint64_t first,
                    uint64_t count) {
    uint64_t row = step->groups[0], plane = row * step->groups[1];
    VkPipelineStageFlags stage = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    VkMemoryBarrier barrier = {TYPE(MEMORY_BARRIER), NULL, VK_ACCESS_SHADER_WRITE_BIT,
                               VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
    for (uint64_t end = first + count; first < end;) {
        uint64_t x = first % row, y = first % plane / row, z = first / plane, left = end - first;
        uint64_t size[3] = {XS_MIN(left, row - x), 1, 1};
        if (size[0] == row) size[1] = XS_MIN(left / row, step->groups[1] - y);
        if (size[0] * size[1] == plane) size[2] = left / plane;
        /* Within one dispatch, work-groups see each other's atomic and coherent writes. */
        if (first)
            VK(device, CmdPipelineBarrier)(buffer, stage, stage, 0, 1, &barrier, 0, NULL, 0, NULL);
        VK(device, CmdDispatchBase)
        (buffer, step->base[0] + x, step->base[1] + y, step->base[2] + z, size[0], size[1],
         size[2]);
        first += size[0] * size[1] * size[2];
    }
}
