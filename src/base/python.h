/* Has CPython, if this process has it, flush each line as it does on a terminal. PYTHONUNBUFFERED is no substitute: it
 * takes a system call for each word, and drops the rest of a write that a signal interrupts. */
#pragma once

#include "base/compiler.h"

#include <stddef.h>

/* These belong to CPython's stable ABI, and are null in a process without it. */
// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
__attribute__((weak)) int Py_IsInitialized(void);
__attribute__((weak)) int Py_AddPendingCall(int (*function)(void *), void *argument);
__attribute__((weak)) void *Py_BuildValue(const char *format, ...);
__attribute__((weak)) void Py_DecRef(void *object);
__attribute__((weak)) void PyErr_Clear(void);
__attribute__((weak)) void *PyGILState_GetThisThreadState(void);
__attribute__((weak)) void *PyObject_Call(void *callable, void *arguments, void *keywords);
__attribute__((weak)) void *PyObject_GetAttrString(void *object, const char *name);
__attribute__((weak)) void *PySys_GetObject(const char *name);
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

/* sys.NAME.reconfigure(line_buffering=1). A stream that is missing or closed is no error of the program's. */
static inline void python_reconfigure(const char *name)
{
    void *stream = PySys_GetObject(name);
    void *method = stream ? PyObject_GetAttrString(stream, "reconfigure") : NULL;
    void *arguments = method ? Py_BuildValue("()") : NULL;
    void *keywords = arguments ? Py_BuildValue("{si}", "line_buffering", 1) : NULL;
    if (keywords)
        Py_DecRef(PyObject_Call(method, arguments, keywords));
    PyErr_Clear();
    Py_DecRef(keywords);
    Py_DecRef(arguments);
    Py_DecRef(method);
}

static inline int python_reconfigure_streams(void *argument UNUSED)
{
    python_reconfigure("__stdout__");
    python_reconfigure("__stderr__"); /* fully buffered before Python 3.9 */
    return 0;
}

/* The caller need not hold the interpreter's lock: the main thread does the work between two bytecodes. */
static inline void python_buffer_by_lines(void)
{
    Py_AddPendingCall(python_reconfigure_streams, NULL);
}
