/* Prints what safety.c says of the source on stdin, built with the options in its argument. */
#include "program.h"

#include <stdio.h>

int main(int count, char **arguments) {
    static char source[1 << 16];
    if (count != 2 || !fread(source, 1, sizeof source - 1, stdin)) return 1;
    Recipe recipe = {source, arguments[1], {0, 0}};
    recipe.surroundings = digest_surroundings(&recipe);
    bool sees_groups;
    const char *why = why_unsafe(&recipe, &sees_groups);
    puts(why ? why : sees_groups ? "safe, given a local size" : "safe");
}
