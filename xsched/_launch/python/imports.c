/* Preloaded into programs, to see a Python interpreter import a module that a plugin describes.
 *
 * PYTHONPATH and a sitecustomize would be the usual way in. But scripts test that variable and
 * replace it, `python -I` ignores it, and programs have a sitecustomize of their own. This way,
 * sys.path, sys.meta_path and tracebacks stay as they were, and an interpreter that imports no such
 * module runs no Python of ours. Every program of a job loads this file, so it needs only libc.
 *
 * XSCHED_PYTHON_CALLS lists the descriptions. Each is a file that has its module's name. */
#include "python_abi.h"
#include <xsched/shim/watcher.h>

#include <dlfcn.h>
#include <limits.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static char *descriptions; /* each ends in NUL, and an empty one ends the list */
static char folder[PATH_MAX];

/* ---- When a module has been imported ---- */

/* If nobody reads stderr any more, our line must not kill the program with SIGPIPE. */
static void step_aside(const char *module, const char *cause) {
    struct pollfd errors = {STDERR_FILENO, POLLOUT, 0};
    if (poll(&errors, 1, 0) == 1 && errors.revents == POLLOUT)
        dprintf(STDERR_FILENO, "xsched: not scheduling %s: %s\n", module, cause);
    xs_tell_watcher(XS_NOTHING_TO_SAY);
}

/* False if Python has an exception to raise, as after Ctrl-C. */
static bool wrap(PyObject *module, const char *description) {
    char path[PATH_MAX + sizeof "/calls.so"];
    snprintf(path, sizeof path, "%s/calls.so", folder);
    void *calls = dlopen(path, RTLD_NOW);
    if (!calls) return step_aside(basename(description), dlerror()), true;
    bool (*wrap_module)(PyObject *, const char *, const char *) = dlsym(calls, "xs_wrap_module");
    return wrap_module(module, description, folder);
}

static bool wrap_if_described(PyObject *module, PyObject *spec) {
    PyObject *name = PyObject_GetAttrString(spec, "name");
    const char *text = name ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    if (!text) PyErr_Clear();
    bool is_well = true;
    for (const char *at = descriptions; text && is_well && *at; at += strlen(at) + 1)
        if (strcmp(basename(at), text) == 0) is_well = wrap(module, at);
    Py_DecRef(name);
    return is_well;
}

/* Takes the place of importlib's _load_unlocked, through which every finder's modules are run. */
static PyObject *load(PyObject *original, PyObject *spec) {
    PyObject *module = PyObject_CallFunctionObjArgs(original, spec, NULL);
    if (!module || wrap_if_described(module, spec)) return module;
    Py_DecRef(module);
    return NULL;
}

/* ---- When an interpreter starts ---- */

static PyObject *(*real_init_marshal)(void);

/* importlib itself imports marshal, just before it becomes able to import from files. */
static PyObject *init_marshal(void) {
    static PyMethodDef method = {"_load_unlocked", load, METH_O, NULL};
    PyObject *importlib = PyDict_GetItemString(PyImport_GetModuleDict(), "_frozen_importlib");
    PyObject *original = importlib ? PyObject_GetAttrString(importlib, method.name) : NULL;
    bool is_pythons_own = original && PyObject_HasAttrString(original, "__code__");
    PyObject *ours = is_pythons_own ? PyCFunction_NewEx(&method, original, NULL) : NULL;
    if (ours) PyObject_SetAttrString(importlib, method.name, ours);
    Py_DecRef(ours);
    Py_DecRef(original);
    PyErr_Clear();
    return real_init_marshal();
}

static bool has_known_python(void) {
    int major, minor;
    return &PyImport_Inittab && Py_GetVersion &&
           sscanf(Py_GetVersion(), "%d.%d", &major, &minor) == 2 && major == 3 && minor >= 9;
}

/* Keeps them now, since a program may change its environment before it imports anything. */
static bool keep_paths(void) {
    const char *list = secure_getenv("XSCHED_PYTHON_CALLS");
    Dl_info us;
    if (!list || !dladdr((void *)keep_paths, &us) || !(descriptions = calloc(strlen(list) + 2, 1)))
        return false;
    for (size_t i = 0; list[i]; i++) descriptions[i] = list[i] == ':' ? '\0' : list[i];
    int length = basename(us.dli_fname) - us.dli_fname - 1;
    return snprintf(folder, sizeof folder, "%.*s", length, us.dli_fname) > 0;
}

__attribute__((constructor)) static void watch_interpreter(void) {
    if (!has_known_python() || !keep_paths()) return;
    for (PyInittab *entry = PyImport_Inittab; entry->name && !real_init_marshal; entry++) {
        if (strcmp(entry->name, "marshal") != 0) continue;
        real_init_marshal = entry->init;
        entry->init = init_marshal;
    }
}

/* AddressSanitizer would otherwise abort a program in which it does not come first. */
const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }
