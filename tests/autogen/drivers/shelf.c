#define SHELF_NEWER
#include "shelf.h"

#include <stdio.h>

static int add(int a, int b) { return a + b; }
static int run(int unit, int (*work)(void *), void *argument) { return unit + work(argument); }
static int newer(void) { return 99; }

static const shelf_api api = {add, run, printf, NULL, 3, newer};
static const shelf_api *get(int edition) { return edition <= api.edition ? &api : NULL; }
static const struct shelf_base base = {get};

const struct shelf_base *shelf_open(void) { return &base; }
int shelf_point(const shelf_api **out) { return *out = &api, 0; }
int shelf_fill(shelf_api *out) { return *out = api, 0; }
