"""A complete policy plugin. `pip install` this folder, then run `xsched policy OLDEST`."""

import xsched


class OldestFirst(xsched.Policy):
    """The queue that has been ready for longest goes first; a priority step is worth 10 ms."""

    name = "OLDEST"
    hints = frozenset({"priority"})

    def decide(self, queues, now_us):
        ranks = {queue.id: -10_000 * queue.priority for queue in queues}
        # Clients add the time at which they became ready, so no timer is needed.
        return xsched.Decision(ranks, from_ready=ranks.keys())


@xsched.hookimpl
def xsched_policies():
    return [OldestFirst]
