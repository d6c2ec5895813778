// AMD's header of the API's types. Here they come with everything else.
#pragma once

#include "aie.hpp"
