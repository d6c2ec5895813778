// Kernels often include this, but IRON has no ADF graphs, so it declares nothing.
#pragma once
