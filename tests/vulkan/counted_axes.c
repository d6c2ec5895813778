/* Reads a shader from stdin. For a dispatch of each shape, from 1x1x1 to 2x2x2 with x changing
 * fastest, it prints the axes whose NumWorkgroups is found to matter. An argument is the base's z.
 */
#include "shader.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    static uint32_t code[1 << 16];
    ShaderFacts facts = read_shader(code, fread(code, 4, sizeof code / 4, stdin));
    uint32_t base[3] = {0, 0, argc > 1 ? atoi(argv[1]) : 0};
    for (int shape = 0; shape < 8; shape++) {
        uint32_t groups[3] = {1 + (shape & 1), 1 + (shape >> 1 & 1), 1 + (shape >> 2)};
        for (int axis = 0; axis < 3; axis++)
            if (counted_axes(facts, base, groups) >> axis & 1) putchar("xyz"[axis]);
        putchar('\n');
    }
    return !facts.is_compute;
}
