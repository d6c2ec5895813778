/* Changes each word once, so a work-group that is lost, repeated or given the wrong state shows. */
#version 450
layout(local_size_x = 16) in;
layout(constant_id = 0) const uint SALT = 1;
layout(set = 0, binding = 0) buffer Target { uint x[]; };
layout(set = 1, binding = 0) readonly buffer First { uint y[]; };
layout(set = 1, binding = 1) readonly buffer Second { uint z[]; };
layout(push_constant) uniform Constants { uint a, b, c, rounds; };

void main() {
    uvec3 count = gl_NumWorkGroups, at = gl_WorkGroupID % count;
    uint i = ((at.z * gl_NumWorkGroups.y + at.y) * gl_NumWorkGroups.x + at.x) * 16;
    i += gl_LocalInvocationID.x;
    uvec3 mixed = gl_GlobalInvocationID * uvec3(a, b, c) + count * uvec3(3, 5, 7);
    uint v = x[i] * 33 + SALT + mixed.x + mixed.y + mixed.z + (y[i] ^ z[i] * 9);
    for (uint n = 0; n < rounds; n++) v = v * 1664525u + n;
    x[i] = v;
}
