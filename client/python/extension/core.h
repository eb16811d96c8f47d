/*
 * gpufeed._core: libgpufeed for the Python package, which checks all arguments and passes text as
 * bytes. Clients and datasets are capsules. Nothing here has a close: a handle ends with its last
 * reference, so it cannot end under a call that another thread is making.
 */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <gpufeed.h>

#define CLIENT_CAPSULE "gpufeed.client"
#define DATASET_CAPSULE "gpufeed.dataset"

/* Sets `status` to the result of a library call, made without Python's lock. */
#define UNLOCKED(status, call)                             \
    do {                                                   \
        PyThreadState *thread_state = PyEval_SaveThread(); \
        (status) = (call);                                 \
        PyEval_RestoreThread(thread_state);                \
    } while (0)

/* ---- convert.c ---- */

/* Raises the exception for a status, and returns NULL. */
PyObject *raise_error(gf_status status, const char *text);

/* The same, with the library's message. */
PyObject *raise_status(gf_status status);

/* Ends a call that answers in JSON, and frees that. */
PyObject *take_json(gf_status status, char *json);

PyObject *text_object(const char *text);
PyObject *text_tuple(const char *const *texts, size_t count);
PyObject *number_tuple(const int64_t *numbers, size_t count);

/* Converters for PyArg_ParseTuple's O&. */
int to_client(PyObject *capsule, void *client);
int to_dataset(PyObject *capsule, void *dataset);

/* Memory for one call's C arguments. */
struct scratch;
void *scratch_allocate(struct scratch **scratch, size_t count, size_t size);
void scratch_free(struct scratch *scratch);

/* Makes an array with one item for each in a tuple. NULL if an exception is set. */
typedef bool item_parser(PyObject *item, void *target, struct scratch **scratch);
void *parse_tuple(PyObject *tuple, size_t item_size, item_parser *parse, size_t *count,
                  struct scratch **scratch);

item_parser parse_text;   /* to a const char * */
item_parser parse_int64;  /* to an int64_t */
item_parser parse_double; /* to a double */

/* ---- array.c ---- */

extern PyType_Spec array_spec;

/* An instance of a subclass of Array, with a reference of its own. */
PyObject *array_wrap(PyObject *type, gf_array *array);
PyObject *array_capsule(gf_array *array, bool versioned);
PyObject *describe_capsule(PyObject *module, PyObject *capsule);

/* ---- feed.c ---- */

extern PyType_Spec feed_spec;

/* ---- interleave.c ---- */

PyObject *interleave(PyObject *module, PyObject *arguments);

/* ---- dataset.c ---- */

PyObject *dataset_open(PyObject *module, PyObject *arguments);
PyObject *dataset_reference(PyObject *module, PyObject *capsule);
PyObject *dataset_follow(PyObject *module, PyObject *arguments);
PyObject *dataset_join(PyObject *module, PyObject *arguments);
PyObject *dataset_publish(PyObject *module, PyObject *arguments);
PyObject *dataset_describe(PyObject *module, PyObject *capsule);
PyObject *dataset_names(PyObject *module, PyObject *arguments);
PyObject *dataset_read(PyObject *module, PyObject *arguments);
PyObject *dataset_load(PyObject *module, PyObject *arguments);
PyObject *dataset_view(PyObject *module, PyObject *arguments);
