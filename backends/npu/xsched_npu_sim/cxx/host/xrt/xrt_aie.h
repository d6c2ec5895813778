#include <npu_xrt.hpp>
