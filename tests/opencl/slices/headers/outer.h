#include "nested/inner.h"

static inline uint outer(uint d) { return inner(d) * 7 + get_num_groups(d); }
