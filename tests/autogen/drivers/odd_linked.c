/* Calls everything in odd.h, and prints what came back. */
#include "odd.h"

#include <errno.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

int oddUndeclared(void);
int first_version(void);
__asm__(".symver first_version, oddVersioned@ODD_1");

static int visit(int index, void *data) { return oddDouble(index) + *(int *)data; }

int main(void) {
    printf("%d %d\n", oddCounter, oddAlloc(7));
    OddPoint point = oddMove((OddPoint){1, 2, 3, "tag"}, (float[]){0, 0, 2}, (OddUuid){[3] = 9}, 1);
    printf("%g %g %s\n", point.x, point.z, point.tag);
    printf("%d\n", oddEach(1, visit, &(int){10}));
    printf("%d\n", oddPick(oddInline)(1));
    char text[200];
    oddFormat(text, "%d %d %d %d %d %d %s %g %g %g %g %g %g %g %g %g", 1, 2, 3, 4, 5, 6, "seven",
              .1, .2, .3, .4, .5, .6, .7, .8, .9);
    puts(text);
    errno = 0;
    oddFail();
    printf("%d\n", errno == EDOM);
    errno = ERANGE;
    int labelled = oddLabelled(1);
    printf("%d %d\n", labelled, errno == ERANGE);
    printf("%d\n", oddOldStyle(9, 4));
    printf("%d\n", oddTwice(3));
    printf("%d\n", oddTail(3));
    printf("%d %d %d\n", oddVersioned(), first_version(), oddUndeclared());
}
