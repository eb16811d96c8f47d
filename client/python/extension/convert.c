/* Between Python's values and C's. */
#include "client/python/extension/core.h"

#include <stdalign.h>
#include <stdlib.h>

PyObject *raise_error(gf_status status, const char *text)
{
    /* Whatever interrupted the wait, KeyboardInterrupt as a rule, is already raised. */
    if (PyErr_Occurred()) {
        return NULL;
    }
    PyObject *message = text_object(text);
    PyObject *errors = message ? PyImport_ImportModule("gpufeed._errors") : NULL;
    PyObject *exception =
        errors ? PyObject_CallMethod(errors, "from_status", "iO", (int)status, message) : NULL;
    if (exception) {
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    }
    Py_XDECREF(exception);
    Py_XDECREF(errors);
    Py_XDECREF(message);
    return NULL;
}

PyObject *raise_status(gf_status status)
{
    return raise_error(status, gf_error_message());
}

PyObject *text_object(const char *text)
{
    return text ? PyUnicode_DecodeFSDefault(text) : Py_NewRef(Py_None);
}

PyObject *take_json(gf_status status, char *json)
{
    PyObject *result = json ? PyUnicode_FromString(json) : raise_status(status);
    free(json);
    return result;
}

/* Takes the item's reference. If it is NULL, drops the tuple and returns NULL. */
static PyObject *set_item(PyObject *tuple, size_t index, PyObject *item)
{
    if (!item || PyTuple_SetItem(tuple, (Py_ssize_t)index, item) < 0) {
        Py_DECREF(tuple);
        return NULL;
    }
    return tuple;
}

PyObject *text_tuple(const char *const *texts, size_t count)
{
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t index = 0; tuple && index < count; index++) {
        tuple = set_item(tuple, index, text_object(texts[index]));
    }
    return tuple;
}

PyObject *number_tuple(const int64_t *numbers, size_t count)
{
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t index = 0; tuple && index < count; index++) {
        tuple = set_item(tuple, index, PyLong_FromLongLong(numbers[index]));
    }
    return tuple;
}

int to_client(PyObject *capsule, void *client)
{
    *(gf_client **)client = PyCapsule_GetPointer(capsule, CLIENT_CAPSULE);
    return *(gf_client **)client != NULL;
}

int to_dataset(PyObject *capsule, void *dataset)
{
    *(gf_dataset **)dataset = PyCapsule_GetPointer(capsule, DATASET_CAPSULE);
    return *(gf_dataset **)dataset != NULL;
}

struct scratch {
    struct scratch *next;
    alignas(max_align_t) unsigned char bytes[];
};

void *scratch_allocate(struct scratch **scratch, size_t count, size_t size)
{
    struct scratch *block = calloc(1, sizeof *block + count * size);
    if (!block) {
        return PyErr_NoMemory();
    }
    block->next = *scratch;
    *scratch = block;
    return block->bytes;
}

void scratch_free(struct scratch *scratch)
{
    while (scratch) {
        struct scratch *block = scratch;
        scratch = block->next;
        free(block);
    }
}

void *parse_tuple(PyObject *tuple, size_t item_size, item_parser *parse, size_t *count,
                  struct scratch **scratch)
{
    Py_ssize_t size = PyErr_Occurred() ? -1 : PyTuple_Size(tuple);
    unsigned char *items = size < 0 ? NULL : scratch_allocate(scratch, (size_t)size, item_size);
    for (Py_ssize_t index = 0; items && index < size; index++) {
        if (!parse(PyTuple_GetItem(tuple, index), items + (size_t)index * item_size, scratch)) {
            return NULL;
        }
    }
    *count = (size_t)size;
    return items;
}

bool parse_text(PyObject *item, void *target, struct scratch **scratch)
{
    return PyArg_Parse(item, "y", target);
}

bool parse_int64(PyObject *item, void *target, struct scratch **scratch)
{
    return PyArg_Parse(item, "L", target);
}

bool parse_double(PyObject *item, void *target, struct scratch **scratch)
{
    return PyArg_Parse(item, "d", target);
}
