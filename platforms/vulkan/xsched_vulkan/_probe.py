"""A plain Vulkan program for `xsched doctor`: one submit, and a wait."""

import sys

from xsched import XschedError
from xsched_vulkan import _driver

try:
    queue = _driver.open_first_queue()
    _driver.submit(queue, [])
    _driver.call("vkQueueWaitIdle", queue)
except XschedError as error:
    sys.exit(str(error))
