/* Prints what text.c gathers for the source on stdin, built with the options in its argument. */
#include "program.h"

int main(int count, char **arguments) {
    static char source[1 << 16];
    if (count != 2 || !fread(source, 1, sizeof source - 1, stdin)) return 1;
    char *text;
    Digest digest;
    const char *why = gather_text(&(Recipe){source, arguments[1], {0, 0}}, "ours", &text, &digest);
    printf("%s\n%s", why ?: "known", text);
    free(text);
}
