/* The part of CPython's interface that we use, which is the same from 3.9 on. The interpreter is
 * the program's own, so its headers may be missing, and no object's layout can be assumed. */
#pragma once
#include <sys/types.h>

typedef struct PyObject PyObject;
typedef struct PyThreadState PyThreadState;

typedef struct {
    const char *name;
    void *function;
    int flags;
    const char *doc;
} PyMethodDef;
enum { METH_VARARGS = 1, METH_KEYWORDS = 2, METH_O = 8 };

/* An entry in the table of built-in modules. */
typedef struct {
    const char *name;
    PyObject *(*init)(void);
} PyInittab;

/* Weak, since every program of a job loads imports.c, and most have no interpreter. */
#define PYTHON extern __attribute__((weak, visibility("default")))

PYTHON PyInittab *PyImport_Inittab;
PYTHON const char *Py_GetVersion(void);
PYTHON PyObject *PyImport_GetModuleDict(void);
PYTHON PyObject *PyEval_GetBuiltins(void);
PYTHON PyThreadState *PyEval_SaveThread(void);
PYTHON void PyEval_RestoreThread(PyThreadState *);
PYTHON int PyErr_CheckSignals(void);
PYTHON void PyErr_Clear(void);
PYTHON void Py_DecRef(PyObject *);

PYTHON PyObject *Py_BuildValue(const char *format, ...);
PYTHON int PyArg_ParseTuple(PyObject *, const char *format, ...);
PYTHON PyObject *PyObject_Call(PyObject *, PyObject *arguments, PyObject *keywords);
PYTHON PyObject *PyObject_CallFunction(PyObject *, const char *format, ...);
PYTHON PyObject *PyObject_CallFunctionObjArgs(PyObject *, ...);
PYTHON PyObject *PyObject_GetAttrString(PyObject *, const char *name);
PYTHON int PyObject_HasAttrString(PyObject *, const char *name);
PYTHON int PyObject_SetAttrString(PyObject *, const char *name, PyObject *value);
PYTHON int PyObject_IsTrue(PyObject *);
PYTHON PyObject *PyTuple_GetItem(PyObject *, ssize_t index);
PYTHON PyObject *PyDict_GetItemString(PyObject *, const char *key);
PYTHON const char *PyUnicode_AsUTF8AndSize(PyObject *, ssize_t *size);
PYTHON PyObject *PyUnicode_DecodeFSDefault(const char *);
PYTHON PyObject *PyCFunction_NewEx(PyMethodDef *, PyObject *self, PyObject *module);
PYTHON PyObject *PyCapsule_New(void *pointer, const char *name, void (*destroy)(PyObject *));
PYTHON int PyCapsule_IsValid(PyObject *, const char *name);
PYTHON void *PyCapsule_GetPointer(PyObject *, const char *name);
