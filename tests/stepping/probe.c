/* An extension that uses every macro of the header. It is valid as C and as C++. */

#ifdef TORCHGLASS_SHORT_NAMES
#define CHECK(condition) another library has this name
#define USE(name) name
#else
#define USE(name) TG_##name
#endif

#include <torchglass/debug.h>

#if !defined(TORCHGLASS_SHORT_NAMES) && (defined(CHECK) || defined(INSPECT))
#error "short names were not asked for"
#endif

static PyObject *check(PyObject *module, PyObject *value)
{
    (void)module;
    USE(CHECK)(PyLong_AsLong(value) > 0);
    Py_RETURN_NONE;
}

static PyObject *attribute(PyObject *module, PyObject *name)
{
    PyObject *found = PyObject_GetAttr(module, name);
    PyThreadState *state = PyEval_SaveThread();
    USE(NULL_CHECK)(found);
    PyEval_RestoreThread(state);
    return found;
}

/* Returns how many arguments were evaluated. */
static PyObject *debugging(PyObject *module, PyObject *holds)
{
    int evaluated = 0, used_nowhere_else = 7;
    if (module)
        USE(DEBUG_TRACE)("number %d of %d", ++evaluated, used_nowhere_else);
    else
        USE(DEBUG_TRACE)("unreachable");
    USE(DEBUG_TRACE0)("100%d plain");
    USE(DEBUG_NULL_CHECK)(++evaluated ? module : NULL);
    USE(DEBUG_CHECK)(++evaluated && holds == Py_True);
    return PyLong_FromLong(evaluated);
}

static PyObject *inspect(PyObject *module, PyObject *object)
{
    USE(INSPECT)(object, Py_TYPE(module), NULL);
    Py_RETURN_NONE;
}

static PyObject *inspect_in_trouble(PyObject *module, PyObject *object)
{
    PyThreadState *state;
    (void)module;
    PyErr_SetString(PyExc_KeyError, "pending");
    state = PyEval_SaveThread();
    USE(INSPECT)(object);
    PyEval_RestoreThread(state);
    return NULL;
}

static PyMethodDef methods[] = {
    {"check", check, METH_O, NULL},
    {"attribute", attribute, METH_O, NULL},
    {"debugging", debugging, METH_O, NULL},
    {"inspect", inspect, METH_O, NULL},
    {"inspect_in_trouble", inspect_in_trouble, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "probe", NULL, -1, methods, NULL, NULL, NULL, NULL};

PyMODINIT_FUNC PyInit_probe(void)
{
    return PyModule_Create(&definition);
}
