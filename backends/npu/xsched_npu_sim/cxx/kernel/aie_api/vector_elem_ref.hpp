// A vector's operator[] gives a plain reference here.
#pragma once

#include "vector.hpp"
