uint inner(uint d) { return get_group_id(d) + get_global_offset(d); }
