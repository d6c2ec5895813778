// AMD's header of forward declarations.
#pragma once

#include "types.hpp"
