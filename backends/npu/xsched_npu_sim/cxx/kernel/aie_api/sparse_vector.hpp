// Sparse vectors are not simulated, and vector.hpp refuses one that is declared.
#pragma once

#include "vector.hpp"
