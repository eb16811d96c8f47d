/* A C loader, and the whole way of one batch from it to a dict of the framework's tensors. */
#include "client/python/extension/core.h"

struct feed_object {
    PyObject_HEAD
    gf_loader *loader;
    PyObject *names; /* a list */
    PyObject *batch_type;
    PyObject *array_type; /* None to hand the converter capsules */
    PyObject *convert;    /* or None */
    PyObject *join;       /* or None */
    PyObject *indices_name;
    bool is_waiting; /* without Python's lock, so another thread can call */
};

/* ---- Making one ---- */

static bool parse_argument(PyObject *item, void *target, struct scratch **scratch)
{
    gf_argument *argument = target;
    PyObject *numbers = NULL;
    if (!PyArg_ParseTuple(item, "yOy", &argument->name, &numbers, &argument->text)) {
        return false;
    }
    argument->numbers =
        parse_tuple(numbers, sizeof(double), parse_double, &argument->count, scratch);
    return argument->numbers != NULL;
}

static bool parse_transform(PyObject *item, void *target, struct scratch **scratch)
{
    gf_transform *transform = target;
    PyObject *arguments = NULL;
    if (!PyArg_ParseTuple(item, "yyOy", &transform->field, &transform->name, &arguments,
                          &transform->leader)) {
        return false;
    }
    transform->arguments = parse_tuple(arguments, sizeof(gf_argument), parse_argument,
                                       &transform->argument_count, scratch);
    return transform->arguments != NULL;
}

/* Packed rows, of which none means all, or a range as (first, count, step). */
static bool parse_rows(PyObject *rows, gf_loader_options *options)
{
    Py_ssize_t size = 0;
    bool is_range = PyTuple_Check(rows);
    bool parsed =
        is_range ? PyArg_ParseTuple(rows, "KnL", &options->first_row, &size, &options->row_step)
                 : PyArg_Parse(rows, "y#", &options->rows, &size);
    options->row_count = (size_t)size / (is_range ? 1 : sizeof *options->rows);
    options->rows = size ? options->rows : NULL;
    return parsed;
}

static bool parse_options(PyObject *tuple, gf_loader_options *options, struct scratch **scratch)
{
    int shuffle = 0;
    int drop_last = 0;
    int pad_last = 0;
    PyObject *fields = NULL;
    PyObject *transforms = NULL;
    PyObject *mix = NULL;
    PyObject *stream = NULL;
    int classic = 0;
    PyObject *rows = NULL;
    Py_ssize_t weights_bytes = 0;
    int skip_bad = 0;
    if (!PyArg_ParseTuple(tuple, "KpKppIIsOOOIOpOy#Kp", &options->batch_size, &shuffle,
                          &options->seed, &drop_last, &pad_last, &options->rank, &options->world,
                          &options->device, &fields, &transforms, &mix, &options->prefetch, &stream,
                          &classic, &rows, &options->weights, &weights_bytes, &options->num_samples,
                          &skip_bad) ||
        !parse_rows(rows, options)) {
        return false;
    }
    options->classic_ipc = classic;
    options->weight_count = (size_t)weights_bytes / sizeof *options->weights;
    options->skip_bad = skip_bad;
    options->in_order = !shuffle;
    options->drop_last = drop_last;
    options->pad_last = pad_last;
    options->stream = PyLong_AsVoidPtr(stream);
    options->fields =
        parse_tuple(fields, sizeof(char *), parse_text, &options->field_count, scratch);
    options->transforms = parse_tuple(transforms, sizeof(gf_transform), parse_transform,
                                      &options->transform_count, scratch);
    options->mix =
        parse_tuple(mix, sizeof(gf_transform), parse_transform, &options->mix_count, scratch);
    return !PyErr_Occurred();
}

static bool call_join(void *function, void *stream)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyObject_CallFunction(function, "K", (uintptr_t)stream);
    bool joined = result != NULL;
    Py_XDECREF(result);
    PyGILState_Release(state);
    return joined;
}

static gf_loader *create_loader(const gf_dataset *dataset, PyObject *given, PyObject *join)
{
    gf_loader_options options = {GF_OPTIONS(gf_loader_options), .join_context = join};
    options.join = join == Py_None ? NULL : call_join;
    struct scratch *scratch = NULL;
    gf_loader *loader = NULL;
    if (parse_options(given, &options, &scratch)) {
        gf_status status = GF_OK;
        UNLOCKED(status, gf_loader_create(dataset, &options, &loader));
        if (status != GF_OK) {
            raise_status(status);
        }
    }
    scratch_free(scratch);
    return loader;
}

static PyObject *field_names(const gf_loader *loader)
{
    PyObject *names = PyList_New(0);
    for (size_t index = 0; names && gf_loader_field(loader, index); index++) {
        PyObject *name = text_object(gf_loader_field(loader, index));
        if (!name || PyList_Append(names, name) < 0) {
            Py_CLEAR(names);
        }
        Py_XDECREF(name);
    }
    return names;
}

static PyObject *feed_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    gf_dataset *dataset = NULL;
    PyObject *options = NULL;
    PyObject *batch_type = NULL;
    PyObject *array_type = NULL;
    PyObject *convert = NULL;
    PyObject *join = NULL;
    if (!PyArg_ParseTuple(arguments, "O&OOOOO", to_dataset, &dataset, &options, &batch_type,
                          &array_type, &convert, &join)) {
        return NULL;
    }
    struct feed_object *self = (struct feed_object *)PyType_GenericAlloc(type, 0);
    if (!self) {
        return NULL;
    }
    self->batch_type = Py_NewRef(batch_type);
    self->array_type = Py_NewRef(array_type);
    self->convert = Py_NewRef(convert);
    self->join = Py_NewRef(join);
    self->loader = create_loader(dataset, options, join);
    self->names = self->loader ? field_names(self->loader) : NULL;
    self->indices_name = self->names ? PyUnicode_InternFromString("_indices") : NULL;
    if (!self->indices_name) {
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

static void feed_deallocate(PyObject *object)
{
    struct feed_object *self = (struct feed_object *)object;
    PyTypeObject *type = Py_TYPE(object);
    gf_loader_close(self->loader);
    Py_XDECREF(self->names);
    Py_XDECREF(self->batch_type);
    Py_XDECREF(self->array_type);
    Py_XDECREF(self->convert);
    Py_XDECREF(self->join);
    Py_XDECREF(self->indices_name);
    PyObject_Free(object);
    Py_DECREF(type);
}

/* ---- Using one ---- */

static gf_loader *loader_of(PyObject *object)
{
    struct feed_object *self = (struct feed_object *)object;
    if (self->is_waiting) {
        raise_error(GF_ERROR_INVALID,
                    "another thread is waiting on this loader; give each thread its own");
        return NULL;
    }
    return self->loader;
}

static PyObject *make_tensor(const struct feed_object *self, gf_array *array)
{
    PyObject *exported = self->array_type == Py_None ? array_capsule(array, false)
                                                     : array_wrap(self->array_type, array);
    if (!exported || self->convert == Py_None) {
        return exported;
    }
    PyObject *tensor = PyObject_CallFunctionObjArgs(self->convert, exported, NULL);
    Py_DECREF(exported);
    return tensor;
}

static PyObject *make_batch(const struct feed_object *self, const gf_batch *batch)
{
    PyObject *result = PyObject_CallNoArgs(self->batch_type);
    PyObject *indices = result
                            ? PyBytes_FromStringAndSize((const char *)batch->indices,
                                                        (Py_ssize_t)(batch->rows * sizeof(int64_t)))
                            : NULL;
    bool filled = indices && PyObject_SetAttr(result, self->indices_name, indices) == 0;
    Py_XDECREF(indices);

    for (size_t field = 0; filled && field < batch->field_count; field++) {
        PyObject *tensor = make_tensor(self, batch->arrays[field]);
        filled = tensor && PyDict_SetItem(result, PyList_GetItem(self->names, (Py_ssize_t)field),
                                          tensor) == 0;
        Py_XDECREF(tensor);
    }
    if (!filled) {
        Py_CLEAR(result);
    }
    return result;
}

static bool warn_of_skip(const gf_batch *batch)
{
    PyObject *errors = PyImport_ImportModule("gpufeed._errors");
    PyObject *result =
        errors ? PyObject_CallMethod(errors, "warn_of_skip", "N", text_object(batch->skip_reason))
               : NULL;
    bool warned = result != NULL;
    Py_XDECREF(result);
    Py_XDECREF(errors);
    return warned;
}

static PyObject *feed_next(PyObject *object, PyObject *unused)
{
    struct feed_object *self = (struct feed_object *)object;
    gf_loader *loader = loader_of(object);
    if (!loader) {
        return NULL;
    }
    gf_batch *batch = NULL;
    gf_status status = GF_OK;
    self->is_waiting = true;
    UNLOCKED(status, gf_loader_next(loader, &batch));
    self->is_waiting = false;

    PyObject *result = status == GF_OK ? make_batch(self, batch) : raise_status(status);
    bool is_first_skip =
        result && batch->skipped && batch->skipped == gf_loader_statistics(loader)->skipped;
    if (is_first_skip && !warn_of_skip(batch)) {
        Py_CLEAR(result);
    }
    gf_batch_release(batch);
    return result;
}

static PyObject *feed_tell(PyObject *object, PyObject *unused)
{
    const gf_loader *loader = loader_of(object);
    gf_position position = loader ? gf_loader_tell(loader) : (gf_position){0};
    return loader ? Py_BuildValue("KK", position.epoch, position.samples) : NULL;
}

static PyObject *feed_seek(PyObject *object, PyObject *arguments)
{
    gf_loader *loader = loader_of(object);
    gf_position position;
    if (!loader || !PyArg_ParseTuple(arguments, "KK", &position.epoch, &position.samples)) {
        return NULL;
    }
    gf_status status = gf_loader_seek(loader, position);
    return status == GF_OK ? Py_NewRef(Py_None) : raise_status(status);
}

static PyObject *feed_length(PyObject *object, PyObject *unused)
{
    return PyLong_FromUnsignedLongLong(gf_loader_length(((struct feed_object *)object)->loader));
}

static PyObject *list_segments(const gf_loader *loader)
{
    PyObject *segments = PyList_New(0);
    void *address = NULL;
    size_t bytes = 0;
    for (size_t index = 0; segments && gf_loader_segment(loader, index, &address, &bytes);
         index++) {
        PyObject *segment = Py_BuildValue("KK", (uintptr_t)address, bytes);
        if (!segment || PyList_Append(segments, segment) < 0) {
            Py_CLEAR(segments);
        }
        Py_XDECREF(segment);
    }
    return segments;
}

static PyObject *feed_stats(PyObject *object, PyObject *unused)
{
    const gf_loader *loader = loader_of(object);
    if (!loader) {
        return NULL;
    }
    const gf_loader_stats *stats = gf_loader_statistics(loader);
    return Py_BuildValue(
        "{sKsKsds{sdsdsdsd}sKsKsKsKsN}", "batches", stats->batches, "skipped", stats->skipped,
        "waited", stats->waited, "waited_for", "reading", stats->waited_reading, "decoding",
        stats->waited_decoding, "making", stats->waited_making, "memory", stats->waited_for_memory,
        "reconnections", stats->reconnections, "group_size", stats->group_size, "prefetch",
        stats->window_size, "slot_bytes", stats->slot_bytes, "segments", list_segments(loader));
}

static PyMethodDef methods[] = {
    {"next", feed_next, METH_NOARGS, NULL},   {"tell", feed_tell, METH_NOARGS, NULL},
    {"seek", feed_seek, METH_VARARGS, NULL},  {"length", feed_length, METH_NOARGS, NULL},
    {"stats", feed_stats, METH_NOARGS, NULL}, {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, feed_new},
    {Py_tp_dealloc, feed_deallocate},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec feed_spec = {
    .name = "gpufeed._core.Feed",
    .basicsize = sizeof(struct feed_object),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = slots,
};
