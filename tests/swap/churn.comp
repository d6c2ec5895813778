#version 450
#extension GL_EXT_buffer_reference : require
// With no iterations, it gives each word its first value. Otherwise it steps every `stride`th.
layout(local_size_x = 64) in;
layout(buffer_reference, std430) buffer Words { uint at[]; };
layout(push_constant) uniform Arguments { Words words; uint count, stride, iterations, salt; };

void main() {
    uint all = gl_NumWorkGroups.x * 64;
    for (uint i = gl_GlobalInvocationID.x * stride; i < count; i += all * stride) {
        uint value = iterations == 0 ? i * 2654435761u + salt : words.at[i];
        for (uint n = 0; n < iterations; n++) value = value * 1664525u + 1;
        words.at[i] = value;
    }
}
