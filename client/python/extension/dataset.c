/* The functions that make and use dataset capsules. */
#include "client/python/extension/core.h"

#include <stdlib.h>

static void close_dataset(PyObject *capsule)
{
    gf_dataset_close(PyCapsule_GetPointer(capsule, DATASET_CAPSULE));
}

/* Ends a call that makes a dataset. If its arguments could not be parsed, the error is set. */
static PyObject *finish(gf_status status, gf_dataset *dataset, struct scratch *scratch)
{
    scratch_free(scratch);
    if (!dataset) {
        return raise_status(status);
    }
    PyObject *capsule = PyCapsule_New(dataset, DATASET_CAPSULE, close_dataset);
    if (!capsule) {
        gf_dataset_close(dataset);
    }
    return capsule;
}

static bool parse_selection(PyObject *item, void *target, struct scratch **scratch)
{
    gf_selection *selection = target;
    return PyArg_ParseTuple(item, "yy", &selection->name, &selection->stored);
}

static bool parse_option(PyObject *item, void *target, struct scratch **scratch)
{
    gf_option *option = target;
    return PyArg_ParseTuple(item, "yy", &option->name, &option->value);
}

PyObject *dataset_open(PyObject *module, PyObject *arguments)
{
    gf_client *client = NULL;
    PyObject *source = NULL;
    PyObject *fields = NULL;
    PyObject *settings = NULL;
    if (!PyArg_ParseTuple(arguments, "O&OOO", to_client, &client, &source, &fields, &settings)) {
        return NULL;
    }
    struct scratch *scratch = NULL;
    gf_open_options options = {GF_OPTIONS(gf_open_options)};
    const char *name = NULL;
    if (PyTuple_Check(source)) {
        options.files =
            parse_tuple(source, sizeof(char *), parse_text, &options.file_count, &scratch);
    } else {
        parse_text(source, &name, &scratch);
    }
    options.fields =
        parse_tuple(fields, sizeof(gf_selection), parse_selection, &options.field_count, &scratch);
    options.options =
        parse_tuple(settings, sizeof(gf_option), parse_option, &options.option_count, &scratch);

    gf_status status = GF_OK;
    gf_dataset *dataset = NULL;
    if (options.fields && options.options) {
        UNLOCKED(status, gf_dataset_open(client, name, &options, &dataset));
    }
    return finish(status, dataset, scratch);
}

PyObject *dataset_reference(PyObject *module, PyObject *capsule)
{
    gf_dataset *dataset = NULL;
    if (!to_dataset(capsule, &dataset)) {
        return NULL;
    }
    void *bytes = NULL;
    size_t size = 0;
    gf_status status = gf_dataset_reference(dataset, &bytes, &size);
    PyObject *result =
        bytes ? PyBytes_FromStringAndSize(bytes, (Py_ssize_t)size) : raise_status(status);
    free(bytes);
    return result;
}

PyObject *dataset_follow(PyObject *module, PyObject *arguments)
{
    gf_client *client = NULL;
    const char *bytes = NULL;
    Py_ssize_t size = 0;
    if (!PyArg_ParseTuple(arguments, "O&y#", to_client, &client, &bytes, &size)) {
        return NULL;
    }
    gf_status status = GF_OK;
    gf_dataset *dataset = NULL;
    UNLOCKED(status, gf_dataset_follow(client, bytes, (size_t)size, &dataset));
    return finish(status, dataset, NULL);
}

static bool parse_member(PyObject *item, void *target, struct scratch **scratch)
{
    gf_member *member = target;
    return PyArg_ParseTuple(item, "yO&y", &member->name, to_dataset, &member->dataset,
                            &member->field);
}

PyObject *dataset_join(PyObject *module, PyObject *arguments)
{
    gf_client *client = NULL;
    PyObject *given = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O", to_client, &client, &given)) {
        return NULL;
    }
    struct scratch *scratch = NULL;
    size_t count = 0;
    const gf_member *members = parse_tuple(given, sizeof *members, parse_member, &count, &scratch);

    gf_status status = GF_OK;
    gf_dataset *dataset = NULL;
    if (members) {
        UNLOCKED(status, gf_dataset_join(client, members, count, &dataset));
    }
    return finish(status, dataset, scratch);
}

static bool parse_column(PyObject *item, void *target, struct scratch **scratch)
{
    gf_column *column = target;
    gf_tensor *tensor = &column->tensor;
    PyObject *address = NULL;
    PyObject *shape = NULL;
    PyObject *strides = NULL;
    if (!PyArg_ParseTuple(item, "yOisOO", &column->name, &address, &tensor->device, &tensor->dtype,
                          &shape, &strides)) {
        return false;
    }
    tensor->data = PyLong_AsVoidPtr(address);
    tensor->shape = parse_tuple(shape, sizeof(int64_t), parse_int64, &tensor->rank, scratch);
    size_t count = tensor->rank;
    if (strides != Py_None) {
        tensor->strides = parse_tuple(strides, sizeof(int64_t), parse_int64, &count, scratch);
    }
    if (!PyErr_Occurred() && count != tensor->rank) {
        PyErr_SetString(PyExc_ValueError, "an array's strides do not match its shape");
    }
    return !PyErr_Occurred();
}

/* What it raises stays raised, for the call that is publishing. */
static bool make_rows(void *function, uint64_t first, uint64_t count, void *target)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyObject_CallFunction(function, "KKN", (unsigned long long)first,
                                             (unsigned long long)count, PyLong_FromVoidPtr(target));
    const bool is_made = result != NULL;
    Py_XDECREF(result);
    PyGILState_Release(state);
    return is_made;
}

static bool parse_details(PyObject *item, void *target, struct scratch **scratch)
{
    gf_column_details *details = target;
    PyObject *classes = NULL;
    Py_ssize_t ends_bytes = 0;
    int packing = 0;
    int applies_exif = 0;
    if (!PyArg_ParseTuple(item, "Oz#ipO", &classes, &details->ends, &ends_bytes, &packing,
                          &applies_exif, &details->context)) {
        return false;
    }
    details->make_rows = details->context == Py_None ? NULL : make_rows;
    details->count = (size_t)ends_bytes / sizeof *details->ends;
    details->packing = (gf_packing)packing;
    details->applies_exif = applies_exif;
    details->classes =
        parse_tuple(classes, sizeof(char *), parse_text, &details->class_count, scratch);
    return details->classes != NULL;
}

PyObject *dataset_publish(PyObject *module, PyObject *arguments)
{
    gf_client *client = NULL;
    const char *name = NULL;
    PyObject *given = NULL;
    PyObject *details = NULL;
    int replace = 0;
    Py_ssize_t groups_bytes = 0;
    gf_publish_options options = {GF_OPTIONS(gf_publish_options)};
    if (!PyArg_ParseTuple(arguments, "O&yOOspy#", to_client, &client, &name, &given, &details,
                          &options.device, &replace, &options.groups, &groups_bytes)) {
        return NULL;
    }
    struct scratch *scratch = NULL;
    size_t count = 0;
    options.replace = replace;
    options.group_count = (size_t)groups_bytes / sizeof *options.groups;
    options.details =
        parse_tuple(details, sizeof *options.details, parse_details, &count, &scratch);
    const gf_column *columns = parse_tuple(given, sizeof *columns, parse_column, &count, &scratch);

    gf_status status = GF_OK;
    gf_dataset *dataset = NULL;
    if (columns) {
        UNLOCKED(status, gf_dataset_publish(client, name, columns, count, &options, &dataset));
    }
    return finish(status, dataset, scratch);
}

static PyObject *describe_fields(const gf_dataset *dataset)
{
    PyObject *fields = PyList_New(0);
    for (size_t index = 0; fields && gf_dataset_field(dataset, index); index++) {
        const gf_field *field = gf_dataset_field(dataset, index);
        PyObject *item = Py_BuildValue("NsNN", text_object(field->name), field->dtype,
                                       number_tuple(field->shape, field->rank),
                                       text_tuple(field->classes, field->class_count));
        if (!item || PyList_Append(fields, item) < 0) {
            Py_CLEAR(fields);
        }
        Py_XDECREF(item);
    }
    return fields;
}

PyObject *dataset_describe(PyObject *module, PyObject *capsule)
{
    gf_dataset *dataset = NULL;
    if (!to_dataset(capsule, &dataset)) {
        return NULL;
    }
    const gf_dataset_info *info = gf_dataset_describe(dataset);
    return Py_BuildValue("NKKNNNNK", text_object(info->name), info->length, info->signature,
                         describe_fields(dataset), text_tuple(info->classes, info->class_count),
                         PyBool_FromLong(info->has_names), text_object(info->warning),
                         info->shards);
}

PyObject *dataset_names(PyObject *module, PyObject *arguments)
{
    gf_dataset *dataset = NULL;
    uint64_t first = 0;
    uint64_t count = 0;
    if (!PyArg_ParseTuple(arguments, "O&KK", to_dataset, &dataset, &first, &count)) {
        return NULL;
    }
    gf_status status = GF_OK;
    char **names = NULL;
    UNLOCKED(status, gf_dataset_names(dataset, first, count, &names));
    PyObject *result = names ? text_tuple((const char *const *)names, count) : raise_status(status);
    free((void *)names);
    return result;
}

PyObject *dataset_read(PyObject *module, PyObject *arguments)
{
    gf_dataset *dataset = NULL;
    const char *field = NULL;
    const char *rows = NULL;
    Py_ssize_t rows_bytes = 0;
    PyObject *array_type = NULL;
    if (!PyArg_ParseTuple(arguments, "O&yy#O", to_dataset, &dataset, &field, &rows, &rows_bytes,
                          &array_type)) {
        return NULL;
    }
    /* The contents of a bytes object are aligned for any type. */
    gf_status status = GF_OK;
    gf_batch *batch = NULL;
    UNLOCKED(status, gf_dataset_read(dataset, *field ? field : NULL, (const uint64_t *)rows,
                                     (size_t)rows_bytes / sizeof(uint64_t), &batch));
    PyObject *arrays = batch ? PyList_New((Py_ssize_t)batch->field_count) : raise_status(status);
    for (size_t index = 0; batch && arrays && index < batch->field_count; index++) {
        PyObject *array = array_wrap(array_type, batch->arrays[index]);
        if (!array || PyList_SetItem(arrays, (Py_ssize_t)index, array) < 0) {
            Py_CLEAR(arrays);
        }
    }
    gf_batch_release(batch);
    return arrays;
}

PyObject *dataset_load(PyObject *module, PyObject *arguments)
{
    gf_dataset *dataset = NULL;
    const char *rows = NULL;
    Py_ssize_t rows_bytes = 0;
    const char *device = NULL;
    if (!PyArg_ParseTuple(arguments, "O&y#s", to_dataset, &dataset, &rows, &rows_bytes, &device)) {
        return NULL;
    }
    gf_status status = GF_OK;
    char *json = NULL;
    UNLOCKED(status, gf_dataset_load(dataset, (const uint64_t *)rows,
                                     (size_t)rows_bytes / sizeof(uint64_t), device, &json));
    return take_json(status, json);
}

PyObject *dataset_view(PyObject *module, PyObject *arguments)
{
    gf_dataset *dataset = NULL;
    const char *field = NULL;
    const char *device = NULL;
    PyObject *array_type = NULL;
    if (!PyArg_ParseTuple(arguments, "O&ysO", to_dataset, &dataset, &field, &device, &array_type)) {
        return NULL;
    }
    gf_status status = GF_OK;
    gf_array *array = NULL;
    UNLOCKED(status, gf_dataset_view(dataset, field, device, &array));
    PyObject *result = array ? array_wrap(array_type, array) : raise_status(status);
    gf_array_release(array);
    return result;
}
