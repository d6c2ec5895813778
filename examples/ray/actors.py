"""An urgent and a batch PyOpenCL actor on one node's device, steered from the driver.

usage: python two_nodes.py python actors.py
needs: ray and pyopencl
"""

import argparse
import statistics
import threading
import time
from collections import defaultdict

import numpy as np
import pyopencl as cl
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import xsched.ray

SOURCE = """
__kernel void churn(__global uint *x, uint rounds) {
    uint v = x[get_global_id(0)];
    for (uint n = 0; n < rounds; n++) v = v * 1664525u + n;
    x[get_global_id(0)] = v;
}
"""


@ray.remote
class Tenant:
    """Plain PyOpenCL. A request is `kernels` launches, of `groups` work-groups a compute unit."""

    def __init__(self, kernels, groups):
        device = cl.get_platforms()[0].get_devices()[0]
        context = cl.Context([device])
        self.queue = cl.CommandQueue(context)
        self.kernels, self.items = kernels, groups * device.max_compute_units * 64
        self.buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 * self.items)
        self.kernel = cl.Program(context, SOURCE).build().churn
        self.kernel.set_args(self.buffer, np.uint32(100))
        self.stopping = threading.Event()
        self.request()

    def request(self):
        for _ in range(self.kernels):
            cl.enqueue_nd_range_kernel(self.queue, self.kernel, (self.items,), (64,))
        self.queue.finish()

    def start(self):
        """Serve requests without a rest, until `stop`."""
        self.stopping.clear()
        self.thread = threading.Thread(target=self._serve)
        self.thread.start()

    def _serve(self):
        while not self.stopping.is_set():
            self.request()

    def stop(self):
        self.stopping.set()
        self.thread.join()


def latencies(actor, count):
    """As the driver sees them, with a rest of 15 ms before each request."""
    found = []
    for _ in range(count):
        time.sleep(0.015)
        start = time.perf_counter()
        ray.get(actor.request.remote())
        found.append(time.perf_counter() - start)
    return found


def main(rounds):
    node_id = [node["NodeID"] for node in ray.nodes() if node["Alive"]][-1]
    place = {"scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft=False)}
    urgent = Tenant.options(**place, **xsched.ray.options(priority=1)).remote(20, 32)
    batch = Tenant.options(**place, **xsched.ray.options(priority=0)).remote(100, 64)
    ray.get([urgent.request.remote(), batch.request.remote()])
    queues = sorted(xsched.ray.queues(), key=lambda queue: queue["priority"])
    for queue in queues:
        print("node {node_id:.8}, pid {pid}: {platform}, priority {priority}".format(**queue))

    found = defaultdict(list)
    for _ in range(rounds):  # the cases take turns, since a machine's speed drifts
        found["alone"] += latencies(urgent, 20)
        ray.get(batch.start.remote())
        found["beside the batch actor"] += latencies(urgent, 20)
        xsched.ray.steer(queues[:1], priority=1)
        found["beside it at equal priority"] += latencies(urgent, 20)
        xsched.ray.steer(queues[:1], priority=0)
        ray.get(batch.stop.remote())
    for case, seconds in found.items():
        print(f"{case}: {statistics.median(seconds) * 1000:.2f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="of 20 requests in each case")
    options = parser.parse_args()
    ray.init()
    main(options.rounds)
