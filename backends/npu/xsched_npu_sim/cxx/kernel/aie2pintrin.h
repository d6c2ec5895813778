// Peano's header of intrinsics, which every kernel has already.
#pragma once

#include "intrinsics.hpp"
