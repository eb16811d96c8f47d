/* The base of gpufeed.Array, and DLPack capsules in both directions. */
#include "client/python/extension/core.h"

#include "client/dlpack.h"

/* A consumer renames the capsule when it takes the tensor over. */
#define LEGACY_CAPSULE "dltensor"
#define VERSIONED_CAPSULE "dltensor_versioned"

struct array_object {
    PyObject_HEAD
    gf_array *array;
};

static gf_array *array_of(PyObject *self)
{
    return ((struct array_object *)self)->array;
}

PyObject *array_wrap(PyObject *type, gf_array *array)
{
    PyObject *self = PyType_GenericAlloc((PyTypeObject *)type, 0);
    if (self) {
        ((struct array_object *)self)->array = gf_array_retain(array);
    }
    return self;
}

static void array_deallocate(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    gf_array_release(array_of(self));
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

static void delete_unconsumed(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, LEGACY_CAPSULE)) {
        struct DLManagedTensor *tensor = PyCapsule_GetPointer(capsule, LEGACY_CAPSULE);
        tensor->deleter(tensor);
    } else if (PyCapsule_IsValid(capsule, VERSIONED_CAPSULE)) {
        struct DLManagedTensorVersioned *tensor = PyCapsule_GetPointer(capsule, VERSIONED_CAPSULE);
        tensor->deleter(tensor);
    }
}

PyObject *array_capsule(gf_array *array, bool versioned)
{
    struct DLManagedTensor *legacy = NULL;
    struct DLManagedTensorVersioned *current = NULL;
    gf_status status =
        versioned ? gf_array_to_dlpack(array, &current) : gf_array_to_legacy_dlpack(array, &legacy);
    if (status != GF_OK) {
        return raise_status(status);
    }
    PyObject *capsule = versioned ? PyCapsule_New(current, VERSIONED_CAPSULE, delete_unconsumed)
                                  : PyCapsule_New(legacy, LEGACY_CAPSULE, delete_unconsumed);
    if (!capsule && versioned) {
        current->deleter(current);
    } else if (!capsule) {
        legacy->deleter(legacy);
    }
    return capsule;
}

/* The capsule stays unconsumed, so its memory lives for as long as the caller keeps it. */
PyObject *describe_capsule(PyObject *module, PyObject *capsule)
{
    const struct DLManagedTensor *managed = PyCapsule_GetPointer(capsule, LEGACY_CAPSULE);
    if (!managed) {
        return NULL;
    }
    const struct dlpack_tensor *tensor = &managed->tensor;
    size_t rank = (size_t)tensor->rank;
    return Py_BuildValue("K(ii)(iii)NN", (uintptr_t)tensor->data + tensor->byte_offset,
                         tensor->device_type, tensor->device_id, tensor->type_code,
                         tensor->type_bits, tensor->type_lanes, number_tuple(tensor->shape, rank),
                         tensor->strides ? number_tuple(tensor->strides, rank)
                                         : Py_NewRef(Py_None));
}

static PyObject *array_layout(PyObject *self, PyObject *unused)
{
    const gf_tensor *tensor = gf_array_tensor(array_of(self));
    return Py_BuildValue("KisNNN", (uintptr_t)tensor->data, tensor->device, tensor->dtype,
                         number_tuple(tensor->shape, tensor->rank),
                         number_tuple(tensor->strides, tensor->rank),
                         PyBool_FromLong(tensor->read_only));
}

static PyObject *array_export(PyObject *self, PyObject *versioned)
{
    return array_capsule(array_of(self), versioned == Py_True);
}

static PyObject *array_copy_to(PyObject *self, PyObject *address)
{
    void *target = PyLong_AsVoidPtr(address);
    if (PyErr_Occurred()) {
        return NULL;
    }
    gf_status status = GF_OK;
    UNLOCKED(status, gf_array_copy(array_of(self), target));
    return status == GF_OK ? Py_NewRef(Py_None) : raise_status(status);
}

/* Takes over an array that a call has made from `self`'s, if it succeeded. */
static PyObject *wrap_new(PyObject *self, gf_status status, gf_array *array)
{
    PyObject *result =
        status == GF_OK ? array_wrap((PyObject *)Py_TYPE(self), array) : raise_status(status);
    gf_array_release(array);
    return result;
}

static PyObject *array_slice(PyObject *self, PyObject *arguments)
{
    uint64_t first = 0;
    uint64_t count = 0;
    uint64_t step = 0;
    if (!PyArg_ParseTuple(arguments, "KKK", &first, &count, &step)) {
        return NULL;
    }
    gf_array *slice = NULL;
    gf_status status = gf_array_slice(array_of(self), first, count, step, &slice);
    return wrap_new(self, status, slice);
}

static PyObject *array_clone(PyObject *self, PyObject *arguments)
{
    int device = GF_HOST;
    if (!PyArg_ParseTuple(arguments, "i", &device)) {
        return NULL;
    }
    gf_status status = GF_OK;
    gf_array *clone = NULL;
    UNLOCKED(status, gf_array_clone(array_of(self), device, &clone));
    return wrap_new(self, status, clone);
}

static PyMethodDef methods[] = {
    {"_clone", array_clone, METH_VARARGS, NULL}, {"_layout", array_layout, METH_NOARGS, NULL},
    {"_export", array_export, METH_O, NULL},     {"_copy_to", array_copy_to, METH_O, NULL},
    {"_slice", array_slice, METH_VARARGS, NULL}, {0},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, array_deallocate}, {Py_tp_methods, methods}, {0}};

PyType_Spec array_spec = {
    .name = "gpufeed._core.Array",
    .basicsize = sizeof(struct array_object),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = slots,
};
