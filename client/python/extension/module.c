/* The module, with the functions that concern clients and devices. */
#include "client/python/extension/core.h"

/* Runs Python's signal handlers during a wait, so that Ctrl-C ends it. */
static bool is_interrupted(void *context)
{
    PyGILState_STATE state = PyGILState_Ensure();
    bool interrupted = Py_MakePendingCalls() < 0 || PyErr_CheckSignals() < 0;
    PyGILState_Release(state);
    return interrupted;
}

static int raise_again(void *exception)
{
    PyErr_SetObject((PyObject *)Py_TYPE((PyObject *)exception), exception);
    Py_DECREF((PyObject *)exception);
    return -1;
}

/* What a signal's handler raised in the drawing. A stream that cannot be written is no matter. */
static void postpone_exception(void)
{
    if (PyErr_ExceptionMatches(PyExc_OSError) || PyErr_ExceptionMatches(PyExc_ValueError) ||
        PyErr_ExceptionMatches(PyExc_AttributeError) || PyErr_ExceptionMatches(PyExc_ImportError)) {
        return;
    }
    PyObject *raised[3];
    PyErr_Fetch(&raised[0], &raised[1], &raised[2]);
    PyErr_NormalizeException(&raised[0], &raised[1], &raised[2]);
    if (Py_AddPendingCall(raise_again, raised[1]) < 0) {
        Py_DECREF(raised[1]);
    }
    Py_XDECREF(raised[0]);
    Py_XDECREF(raised[2]);
}

static void show_progress(void *context, const gf_progress *progress)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *raised[3];
    PyErr_Fetch(&raised[0], &raised[1], &raised[2]);
    PyObject *module = PyImport_ImportModule("gpufeed._progress");
    const char *line = progress ? progress->line : NULL;
    PyObject *result = module ? PyObject_CallMethod(module, "show", "N", text_object(line)) : NULL;
    Py_XDECREF(result);
    Py_XDECREF(module);
    if (PyErr_Occurred()) {
        postpone_exception();
    }
    PyErr_Restore(raised[0], raised[1], raised[2]);
    PyGILState_Release(state);
}

static void close_client(PyObject *capsule)
{
    gf_client_close(PyCapsule_GetPointer(capsule, CLIENT_CAPSULE));
}

static PyObject *connect_client(PyObject *module, PyObject *arguments)
{
    gf_client_options options = {GF_OPTIONS(gf_client_options), .interrupted = is_interrupted,
                                 .progress = show_progress};
    if (!PyArg_ParseTuple(arguments, "yy", &options.socket, &options.daemon_program)) {
        return NULL;
    }
    options.socket = *options.socket ? options.socket : NULL;
    gf_status status = GF_OK;
    gf_client *client = NULL;
    UNLOCKED(status, gf_client_connect(&options, &client));
    if (status != GF_OK) {
        return raise_status(status);
    }
    PyObject *capsule = PyCapsule_New(client, CLIENT_CAPSULE, close_client);
    if (!capsule) {
        gf_client_close(client);
        return NULL;
    }
    return Py_BuildValue("NNN", capsule, text_object(gf_client_socket(client)),
                         PyBool_FromLong(gf_client_started_daemon(client)));
}

static PyObject *drop(PyObject *module, PyObject *arguments)
{
    gf_client *client = NULL;
    const char *name = NULL;
    if (!PyArg_ParseTuple(arguments, "O&y", to_client, &client, &name)) {
        return NULL;
    }
    gf_status status = GF_OK;
    char *json = NULL;
    UNLOCKED(status, gf_client_drop(client, name, &json));
    return take_json(status, json);
}

static PyObject *client_status(PyObject *module, PyObject *arguments)
{
    gf_client *client = NULL;
    if (!PyArg_ParseTuple(arguments, "O&", to_client, &client)) {
        return NULL;
    }
    gf_status status = GF_OK;
    char *json = NULL;
    UNLOCKED(status, gf_client_status(client, &json));
    return take_json(status, json);
}

static PyObject *find_device(PyObject *module, PyObject *arguments)
{
    const char *name = NULL;
    if (!PyArg_ParseTuple(arguments, "z", &name)) {
        return NULL;
    }
    gf_status status = GF_OK;
    int device = GF_HOST;
    UNLOCKED(status, gf_device_find(name, &device));
    return status == GF_OK ? PyLong_FromLong(device) : raise_status(status);
}

static PyObject *device_of(PyObject *module, PyObject *number)
{
    const void *address = PyLong_AsVoidPtr(number);
    int device = GF_HOST;
    gf_status status = PyErr_Occurred() ? GF_ERROR_INVALID : gf_device_of(address, &device);
    return status == GF_OK ? PyLong_FromLong(device) : raise_status(status);
}

static PyObject *wait_for_device(PyObject *module, PyObject *arguments)
{
    int device = GF_HOST;
    if (!PyArg_ParseTuple(arguments, "i", &device)) {
        return NULL;
    }
    gf_status status = GF_OK;
    UNLOCKED(status, gf_device_wait(device));
    return status == GF_OK ? Py_NewRef(Py_None) : raise_status(status);
}

static PyObject *collect(PyObject *module, PyObject *unused)
{
    gf_status status = GF_OK;
    UNLOCKED(status, gf_collect());
    return status == GF_OK ? Py_NewRef(Py_None) : raise_status(status);
}

static PyMethodDef functions[] = {
    {"connect", connect_client, METH_VARARGS, NULL},
    {"drop", drop, METH_VARARGS, NULL},
    {"status", client_status, METH_VARARGS, NULL},
    {"find_device", find_device, METH_VARARGS, NULL},
    {"device_of", device_of, METH_O, NULL},
    {"wait", wait_for_device, METH_VARARGS, NULL},
    {"collect", collect, METH_NOARGS, NULL},
    {"describe_capsule", describe_capsule, METH_O, NULL},
    {"interleave", interleave, METH_VARARGS, NULL},
    {"open", dataset_open, METH_VARARGS, NULL},
    {"reference", dataset_reference, METH_O, NULL},
    {"follow", dataset_follow, METH_VARARGS, NULL},
    {"join", dataset_join, METH_VARARGS, NULL},
    {"publish", dataset_publish, METH_VARARGS, NULL},
    {"describe", dataset_describe, METH_O, NULL},
    {"names", dataset_names, METH_VARARGS, NULL},
    {"read", dataset_read, METH_VARARGS, NULL},
    {"load", dataset_load, METH_VARARGS, NULL},
    {"view", dataset_view, METH_VARARGS, NULL},
    {0},
};

static int add_type(PyObject *module, PyType_Spec *spec)
{
    PyObject *type = PyType_FromSpec(spec);
    int result = type ? PyModule_AddType(module, (PyTypeObject *)type) : -1;
    Py_XDECREF(type);
    return result;
}

static int fill_module(PyObject *module)
{
    if (add_type(module, &array_spec) < 0 || add_type(module, &feed_spec) < 0) {
        return -1;
    }
    return PyModule_AddStringConstant(module, "version", gf_version());
}

static PyModuleDef_Slot slots[] = {{Py_mod_exec, fill_module}, {0}};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "gpufeed._core",
    .m_methods = functions,
    .m_slots = slots,
};

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
    return PyModuleDef_Init(&definition);
}
