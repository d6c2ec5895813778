// The parts of the standard library that AMD's API includes, and that kernels therefore rely on.
#pragma once

// This guard keeps the special functions, such as std::beta, out of GCC's <cmath>. AMD's C++
// library has none, and they would take a third of the time that a small kernel needs to compile.
#define _GLIBCXX_BITS_SPECFUN_H

// The host's C library has these names beyond the standard's, and a kernel may want them for
// itself.
#define canonicalize npu_host_canonicalize
#define fadd npu_host_fadd
#define fmul npu_host_fmul
#define gamma npu_host_gamma
#define index npu_host_index
#define j0 npu_host_j0
#define j1 npu_host_j1
#define y0 npu_host_y0
#define y1 npu_host_y1
#include <math.h>
#include <stdlib.h>
#include <string.h>
#undef canonicalize
#undef fadd
#undef fmul
#undef gamma
#undef index
#undef j0
#undef j1
#undef y0
#undef y1

// This is <algorithm> without std::ranges, which would take most of its time.
#include <bits/stl_algo.h>
#include <cassert>
#include <cstdio>
