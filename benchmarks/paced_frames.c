/* Preloaded into vkcube, this makes it a task of real_programs.py. A virtual screen has no refresh,
 * so it also waits for one. vkcube looks for events once before each frame. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

void *xcb_poll_for_event(void *connection) {
    static double began_s, end_s;
    static int frames;
    void *(*real)(void *) = dlsym(RTLD_NEXT, __func__);
    void *event = real(connection);
    if (event) return event;
    double period_s = atof(getenv("PERIOD_S")), took_s = now_s() - began_s, turn_s;
    if (began_s) printf("%s%f", frames++ ? ", " : "[", took_s);
    if (began_s && took_s < period_s) usleep(1e6 * (period_s - took_s));
    if (!began_s || (frames >= 3 && now_s() > end_s)) {
        if (began_s) puts("]"), fflush(stdout);
        if (scanf("%lf", &turn_s) != 1) _exit(0);
        frames = 0;
        end_s = now_s() + turn_s;
    }
    began_s = now_s();
    return NULL;
}
