/* The log's first word is its length. The last invocation appends to it. */
#version 450
layout(local_size_x = 256) in;
layout(set = 0, binding = 0) buffer Log { uint log[]; };
layout(push_constant) uniform Constants { uint number, factor, unused, rounds; };

#define TWICE(statement) statement; statement

void main() {
    uint v = number + gl_LocalInvocationID.x;
    /* Unrolled, because an old lavapipe ends a shader's loops after 65,535 turns. */
    for (uint n = 0; n < rounds; n++) { TWICE(TWICE(TWICE(TWICE(TWICE(v = (v ^ v >> 3) * factor + n))))); }
    log[255] = v;
    if (gl_GlobalInvocationID.x + 1 == gl_NumWorkGroups.x * 256) log[++log[0]] = number;
}
