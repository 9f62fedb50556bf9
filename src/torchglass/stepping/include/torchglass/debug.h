/* Checks, traces and a way into the Python debugger, for C and C++ extensions and custom operators.
 *
 *   TG_CHECK(condition)       If false: print the place and any pending Python error, and abort.
 *   TG_NULL_CHECK(pointer)    The same, if null.
 *   TG_INSPECT(object, ...)   Open the Python debugger, with these PyObject pointers as `args`.
 *
 * These evaluate nothing unless TORCHGLASS_DEBUG is defined:
 *
 *   TG_DEBUG_CHECK(condition), TG_DEBUG_NULL_CHECK(pointer)
 *   TG_DEBUG_TRACE(format, ...), TG_DEBUG_TRACE0(message)    Print a line to standard error.
 *
 * With TORCHGLASS_SHORT_NAMES defined, each is also available without TG_, in place of any macro of that name.
 * All are statements, and may be used on any thread, with or without the GIL.
 * torchglass.get_include() gives the folder for the include path. Nothing needs to be linked or imported.
 */

#ifndef TORCHGLASS_DEBUG_H
#define TORCHGLASS_DEBUG_H

#include <Python.h>

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#if defined(__GNUC__) || defined(__clang__)
#define TORCHGLASS_NORETURN_ __attribute__((noreturn))
#define TORCHGLASS_PRINTF_(format_, first_) __attribute__((format(printf, format_, first_)))
#elif defined(_MSC_VER)
#define TORCHGLASS_NORETURN_ __declspec(noreturn)
#define TORCHGLASS_PRINTF_(format_, first_)
#else
#define TORCHGLASS_NORETURN_
#define TORCHGLASS_PRINTF_(format_, first_)
#endif

#ifdef __cplusplus
extern "C" {
#endif

#ifdef Py_LIMITED_API
/* The interpreter exports these, but declares them only outside the limited API. */
typedef PyObject *(*torchglass_evaluator_)(PyThreadState *, void *, int);
PyAPI_FUNC(torchglass_evaluator_) _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState *);
PyAPI_FUNC(void) _PyInterpreterState_SetEvalFrameFunc(PyInterpreterState *, torchglass_evaluator_);
PyAPI_FUNC(PyObject *) _PyEval_EvalFrameDefault(PyThreadState *, void *, int);
#else
typedef _PyFrameEvalFunction torchglass_evaluator_;
#endif

TORCHGLASS_NORETURN_ static inline void torchglass_fail_(const char *file, int line, const char *what, const char *text)
{
    fflush(stdout);
    fprintf(stderr, "%s:%d: %s: %s\n", file, line, what, text);
    fflush(stderr);
    /* A thread that is new to Python has no error pending, and the holder of the GIL may be waiting for it. */
    if (Py_IsInitialized() && PyGILState_GetThisThreadState()) {
        PyObject *type, *error, *traceback;
        PyGILState_Ensure();
        PyErr_Fetch(&type, &error, &traceback);
        if (type) {
            PyErr_NormalizeException(&type, &error, &traceback);
            PyErr_Display(type, error, traceback); /* PyErr_Print would obey a SystemExit. */
        }
    }
    abort();
}

TORCHGLASS_PRINTF_(4, 5)
static inline void torchglass_trace_(const char *file, int line, const char *function, const char *format, ...)
{
    int saved_errno = errno;
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: %s: ", file, line, function);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    fflush(stderr);
    va_end(arguments);
    errno = saved_errno;
}

/* A new reference to a Python function that stops, and whose source names the place for a debugger to show. */
static inline PyObject *torchglass_stop_(const char *file, int line)
{
    static const char maker[] =
        "import linecache, os, sys\n"
        "name = '<TG_INSPECT at %s:%d>' % (os.fsdecode(file), line)\n"
        "text = 'def inspect(*args):\\n    breakpoint()\\n    return  # Its objects are in `args`.\\n'\n"
        "linecache.cache[name] = len(text), None, text.splitlines(True), name\n"
        "scope = {'__name__': 'TG_INSPECT', 'torch': sys.modules.get('torch')}\n"
        "exec(compile(text, name, 'exec'), scope)\n"
        "stop = scope['inspect']\n";
    PyObject *scope = Py_BuildValue("{sysisO}", "file", file, "line", line, "__builtins__", PyEval_GetBuiltins());
    PyObject *code = scope ? Py_CompileString(maker, "<TG_INSPECT>", Py_file_input) : NULL;
    PyObject *done = code ? PyEval_EvalCode(code, scope, scope) : NULL;
    PyObject *stop = done ? PyMapping_GetItemString(scope, "stop") : NULL;
    Py_XDECREF(done);
    Py_XDECREF(code);
    Py_XDECREF(scope);
    return stop;
}

static inline int torchglass_raise_(void *pending)
{
    PyObject *error = (PyObject *)pending;
    PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_DECREF(error);
    return -1;
}

/* Quitting a debugger raises, and a statement cannot return an error. So Python raises it at its next chance. */
static inline void torchglass_postpone_error_(void)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (error && Py_AddPendingCall(torchglass_raise_, error) != 0) {
        PyErr_Display(type, error, traceback);
        Py_DECREF(error);
    }
    Py_XDECREF(type);
    Py_XDECREF(traceback);
}

/* The caller holds the GIL. */
static inline void torchglass_inspect_(const char *file, int line, const void *const *objects, size_t count)
{
    PyInterpreterState *interpreter = PyInterpreterState_Get();
    torchglass_evaluator_ evaluator = _PyInterpreterState_GetEvalFrameFunc(interpreter);
    PyObject *type, *error, *traceback, *args, *stop, *result;
    size_t index;

    PyErr_Fetch(&type, &error, &traceback);
    /* Dynamo's evaluator would compile the debugger, and whatever is typed at it. */
    _PyInterpreterState_SetEvalFrameFunc(interpreter, _PyEval_EvalFrameDefault);

    args = PyTuple_New((Py_ssize_t)count);
    for (index = 0; args && index < count; index++) {
        PyObject *object = objects[index] ? (PyObject *)(uintptr_t)objects[index] : Py_None;
        Py_INCREF(object);
        PyTuple_SetItem(args, (Py_ssize_t)index, object);
    }
    stop = args ? torchglass_stop_(file, line) : NULL;
    result = stop ? PyObject_CallObject(stop, args) : NULL;
    if (!result) {
        torchglass_postpone_error_();
    }
    Py_XDECREF(result);
    Py_XDECREF(stop);
    Py_XDECREF(args);

    _PyInterpreterState_SetEvalFrameFunc(interpreter, evaluator);
    PyErr_Restore(type, error, traceback);
}

#ifdef __cplusplus
}
#endif

/* A condition may hold commas, as in a template's arguments. */
#define TG_CHECK(...)                                                                                                  \
    do {                                                                                                               \
        if (!(__VA_ARGS__)) {                                                                                          \
            torchglass_fail_(__FILE__, __LINE__, "check failed", #__VA_ARGS__);                                        \
        }                                                                                                              \
    } while (0)

#define TG_NULL_CHECK(...)                                                                                             \
    do {                                                                                                               \
        if (!(__VA_ARGS__)) {                                                                                          \
            torchglass_fail_(__FILE__, __LINE__, "null pointer", #__VA_ARGS__);                                        \
        }                                                                                                              \
    } while (0)

/* The arguments are evaluated with the GIL held, so they may make objects. A null pointer is shown as None. */
#define TG_INSPECT(...)                                                                                                \
    do {                                                                                                               \
        if (Py_IsInitialized()) {                                                                                      \
            int torchglass_errno_ = errno;                                                                             \
            PyGILState_STATE torchglass_gil_ = PyGILState_Ensure();                                                    \
            const void *torchglass_objects_[] = {__VA_ARGS__};                                                         \
            torchglass_inspect_(__FILE__, __LINE__, torchglass_objects_, sizeof torchglass_objects_ / sizeof(void *)); \
            PyGILState_Release(torchglass_gil_);                                                                       \
            errno = torchglass_errno_;                                                                                 \
        }                                                                                                              \
    } while (0)

/* Switched off, the arguments are still compiled. So they stay correct, and their variables count as used. */
#ifdef TORCHGLASS_DEBUG
#define TORCHGLASS_DEBUGGING_ 1
#else
#define TORCHGLASS_DEBUGGING_ 0
#endif

#define TORCHGLASS_IF_DEBUGGING_(...)                                                                                  \
    do {                                                                                                               \
        if (TORCHGLASS_DEBUGGING_) {                                                                                   \
            __VA_ARGS__;                                                                                               \
        }                                                                                                              \
    } while (0)

#define TG_DEBUG_CHECK(...) TORCHGLASS_IF_DEBUGGING_(TG_CHECK(__VA_ARGS__))
#define TG_DEBUG_NULL_CHECK(...) TORCHGLASS_IF_DEBUGGING_(TG_NULL_CHECK(__VA_ARGS__))
#define TG_DEBUG_TRACE(...) TORCHGLASS_IF_DEBUGGING_(torchglass_trace_(__FILE__, __LINE__, __func__, __VA_ARGS__))
#define TG_DEBUG_TRACE0(message) TG_DEBUG_TRACE("%s", message)

#endif /* TORCHGLASS_DEBUG_H */

/* Outside the guard, so that including this header again takes the names back from one that came in between. */
#ifdef TORCHGLASS_SHORT_NAMES
#undef CHECK
#undef NULL_CHECK
#undef INSPECT
#undef DEBUG_CHECK
#undef DEBUG_NULL_CHECK
#undef DEBUG_TRACE
#undef DEBUG_TRACE0
#define CHECK(...) TG_CHECK(__VA_ARGS__)
#define NULL_CHECK(...) TG_NULL_CHECK(__VA_ARGS__)
#define INSPECT(...) TG_INSPECT(__VA_ARGS__)
#define DEBUG_CHECK(...) TG_DEBUG_CHECK(__VA_ARGS__)
#define DEBUG_NULL_CHECK(...) TG_DEBUG_NULL_CHECK(__VA_ARGS__)
#define DEBUG_TRACE(...) TG_DEBUG_TRACE(__VA_ARGS__)
#define DEBUG_TRACE0(...) TG_DEBUG_TRACE0(__VA_ARGS__)
#endif
