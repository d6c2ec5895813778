/* Makes the calls that wrappers.py plans. Here no KeyboardInterrupt can come between a turn and its
 * end, and no frame of ours is on the stack for a traceback or a warning to show. */
#include "python_abi.h"
#include <xsched/shim/watcher.h>

#include <xsched/shim.h>

/* One call's use of its device. Python has it in a capsule, and the interpreter's lock guards it.
 */
typedef struct {
    const char *platform;
    XsDeviceKey device;
    XsCommand command;
    uint32_t most_at_once;
    XsQueue *queue; /* while it outlasts its call; any other turn may serve many calls */
} Turn;

static PyObject *none(void) { return Py_BuildValue(""); }

/* ---- Turns ---- */

static void end(Turn *turn) {
    xs_call_end(__atomic_exchange_n(&turn->queue, NULL, __ATOMIC_ACQ_REL));
}

/* So a runtime that drops a callback without calling it does not keep the device. */
static void destroy_turn(PyObject *capsule) {
    Turn *turn = PyCapsule_GetPointer(capsule, NULL);
    end(turn);
    free(turn);
}

static PyObject *new_turn(PyObject *unused, PyObject *arguments) {
    const char *platform, *device, *name;
    unsigned long long kind;
    Turn turn = {0};
    if (!PyArg_ParseTuple(arguments, "sssKI", &platform, &device, &name, &kind, &turn.most_at_once))
        return NULL;
    turn.platform = xs_name(platform);
    xs_device_text(&turn.device, device);
    turn.command = (XsCommand){.key = xs_key_text(kind, name), .units = 1, .name = xs_name(name)};
    Turn *copy = turn.platform ? malloc(sizeof *copy) : NULL;
    return copy ? PyCapsule_New(memcpy(copy, &turn, sizeof turn), NULL, destroy_turn) : none();
}

static PyObject *end_turn(PyObject *unused, PyObject *capsule) {
    Turn *turn = PyCapsule_GetPointer(capsule, NULL);
    return turn ? end(turn), none() : NULL;
}

/* ---- Calls ---- */

typedef struct {
    XsCaller caller;
    PyThreadState *state; /* while the thread is without the interpreter's lock */
    bool was_interrupted;
} Caller;

/* A call that need not wait keeps the lock, since getting it back can take 5 ms. */
static bool run_signal_handlers(XsCaller *base) {
    Caller *caller = (Caller *)base;
    if (caller->state) PyEval_RestoreThread(caller->state);
    caller->was_interrupted = PyErr_CheckSignals() != 0;
    caller->state = PyEval_SaveThread();
    return !caller->was_interrupted;
}

/* The fields of wrappers.py's Plan. What is None there is NULL here. */
typedef struct {
    PyObject *function, *arguments, *keywords, *turn, *then, *otherwise;
    int outlasts_call;
} Plan;

static int unless_none(PyObject *object, PyObject **place) {
    *place = PyObject_IsTrue(object) ? object : NULL;
    return true;
}

static PyObject *carry_out(const Plan *plan) {
    Turn *turn = plan->turn ? PyCapsule_GetPointer(plan->turn, NULL) : &(Turn){0};
    Caller caller = {{run_signal_handlers, plan->otherwise != NULL, turn->most_at_once}};
    XsQueue *queue = NULL;
    if (plan->turn)
        queue = xs_call_enter_as(&caller.caller, turn->platform, &turn->device, turn->command);
    if (caller.state) PyEval_RestoreThread(caller.state);
    if (caller.was_interrupted) return NULL;
    if (caller.caller.has_given_up) return PyObject_CallFunctionObjArgs(plan->otherwise, NULL);

    if (plan->outlasts_call) turn->queue = queue;
    PyObject *result = PyObject_Call(plan->function, plan->arguments, plan->keywords);
    xs_call_return(queue);
    if (!plan->outlasts_call) xs_call_end(queue);
    if (!result) end(turn);
    if (!plan->then || !result) return result;
    PyObject *outcome = PyObject_CallFunctionObjArgs(plan->then, result, NULL);
    if (outcome) return Py_DecRef(outcome), result;
    end(turn);
    Py_DecRef(result);
    return NULL;
}

static bool read_plan(PyObject *answer, Plan *plan) {
    if (PyCapsule_IsValid(answer, NULL)) return plan->turn = answer, true;
    return PyArg_ParseTuple(answer, "OOOO&pO&O&", &plan->function, &plan->arguments,
                            &plan->keywords, unless_none, &plan->turn, &plan->outlasts_call,
                            unless_none, &plan->then, unless_none, &plan->otherwise);
}

static PyObject *call(PyObject *function_and_planner, PyObject *arguments, PyObject *keywords) {
    Plan plan = {PyTuple_GetItem(function_and_planner, 0), arguments, keywords};
    PyObject *answer = PyObject_Call(PyTuple_GetItem(function_and_planner, 1), arguments, keywords);
    PyObject *result = answer && read_plan(answer, &plan) ? carry_out(&plan) : NULL;
    Py_DecRef(answer);
    return result;
}

static PyObject *with_planner(PyObject *unused, PyObject *function_and_planner) {
    static PyMethodDef method = {"call", call, METH_VARARGS | METH_KEYWORDS, NULL};
    return PyCFunction_NewEx(&method, function_and_planner, NULL);
}

static PyObject *end_and_call(PyObject *turn_and_callback, PyObject *arguments,
                              PyObject *keywords) {
    end(PyCapsule_GetPointer(PyTuple_GetItem(turn_and_callback, 0), NULL));
    return PyObject_Call(PyTuple_GetItem(turn_and_callback, 1), arguments, keywords);
}

static PyObject *ending_turn(PyObject *unused, PyObject *turn_and_callback) {
    static PyMethodDef method = {"call", end_and_call, METH_VARARGS | METH_KEYWORDS, NULL};
    return PyCFunction_NewEx(&method, turn_and_callback, NULL);
}

/* ---- The rest that wrappers.py needs ---- */

static PyObject *swap_priority(PyObject *unused, PyObject *arguments) {
    int priority;
    if (!PyArg_ParseTuple(arguments, "i", &priority)) return NULL;
    return Py_BuildValue("i", xs_set_thread_priority(priority));
}

static PyObject *warn(PyObject *unused, PyObject *text) {
    const char *line = PyUnicode_AsUTF8AndSize(text, NULL);
    if (!line) return NULL;
    xs_warn("%s", line);
    xs_fall_back(XS_FALLBACK_NO_SHIM, NULL);
    xs_tell_watcher(XS_NOTHING_TO_SAY);
    return none();
}

static PyObject *native_functions(void) {
    static PyMethodDef methods[] = {
        {"new_turn", new_turn, METH_VARARGS},           {"end_turn", end_turn, METH_O},
        {"with_planner", with_planner, METH_VARARGS},   {"ending_turn", ending_turn, METH_VARARGS},
        {"swap_priority", swap_priority, METH_VARARGS}, {"warn", warn, METH_O},
    };
#define FUNCTION(i) methods[i].name, PyCFunction_NewEx(&methods[i], NULL, NULL)
    return Py_BuildValue("{sNsNsNsNsNsN}", FUNCTION(0), FUNCTION(1), FUNCTION(2), FUNCTION(3),
                         FUNCTION(4), FUNCTION(5));
}

/* Runs wrappers.py without importing it, so that the program's sys.modules does not have it. */
static const char START[] = "with open(folder + '/wrappers.py', 'rb') as file:\n"
                            "    exec(compile(file.read(), file.name, 'exec'))\n"
                            "wrap_module(module, description, functions)\n";

/* For imports.c. False if Python has an exception to raise. */
__attribute__((visibility("default"))) bool
xs_wrap_module(PyObject *module, const char *description, const char *folder) {
    PyObject *result = PyObject_CallFunction(
        PyDict_GetItemString(PyEval_GetBuiltins(), "exec"), "s{sssOsNsNsN}", START, "__name__",
        "xsched", "module", module, "description", PyUnicode_DecodeFSDefault(description), "folder",
        PyUnicode_DecodeFSDefault(folder), "functions", native_functions());
    Py_DecRef(result);
    return result;
}
