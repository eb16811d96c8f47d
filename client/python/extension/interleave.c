/* A table's columns as rows of float32, in one pass. NumPy needs three. */
#include "base/crew.h"
#include "client/python/extension/core.h"

#include <math.h>
#include <stdatomic.h>

enum {
    /* Few enough that the rows stay in the nearest cache while each column is written down them. */
    TILE_ROWS = 64,
    LINE_BYTES = 64,
    EXACT_IN_FLOAT32 = 1 << 24,
};

/* This and the next two are laid out in _tables/gathering.py too. */
enum loss {
    LOSS_OF_UNITS = 1 << 0,
    LOSS_OF_ALL = 1 << 1,
};

/* A matrix in C order. A column's pieces lie one below another. */
struct piece {
    const void *numbers;
    size_t rows;
};

struct source {
    size_t type; /* a letter of the struct module */
    size_t width;
    size_t piece;
};

/* Converts `count` numbers from `first` on, and returns what they lost. */
typedef unsigned narrower(const void *numbers, size_t first, size_t count, float *target);

static unsigned loss_in(float narrow, long double wide)
{
    if (!(fabsf(narrow) >= EXACT_IN_FLOAT32) || narrow == wide) {
        return 0;
    }
    return isinf(narrow) ? LOSS_OF_ALL : LOSS_OF_UNITS;
}

#define NARROWER(name, type)                                                             \
    static unsigned name(const void *numbers, size_t first, size_t count, float *target) \
    {                                                                                    \
        const type *wide = (const type *)numbers + first;                                \
        for (size_t index = 0; index < count; index += LINE_BYTES / sizeof(type)) {      \
            __builtin_prefetch(wide + count + index);                                    \
        }                                                                                \
        int has_large = 0;                                                               \
        for (size_t index = 0; index < count; index++) {                                 \
            target[index] = (float)wide[index];                                          \
            has_large |= fabsf(target[index]) >= EXACT_IN_FLOAT32;                       \
        }                                                                                \
        unsigned loss = 0;                                                               \
        for (size_t index = 0; has_large && index < count; index++) {                    \
            loss |= loss_in(target[index], wide[index]);                                 \
        }                                                                                \
        return loss;                                                                     \
    }

NARROWER(from_int8, int8_t)
NARROWER(from_int16, int16_t)
NARROWER(from_int32, int32_t)
NARROWER(from_int64, int64_t)
NARROWER(from_uint8, uint8_t)
NARROWER(from_uint16, uint16_t)
NARROWER(from_uint32, uint32_t)
NARROWER(from_uint64, uint64_t)
NARROWER(from_float, float)
NARROWER(from_double, double)

static narrower *const narrowers[] = {
    ['b'] = from_int8,   ['h'] = from_int16,  ['i'] = from_int32,  ['l'] = from_int64,
    ['q'] = from_int64,  ['B'] = from_uint8,  ['H'] = from_uint16, ['I'] = from_uint32,
    ['L'] = from_uint64, ['Q'] = from_uint64, ['?'] = from_uint8,  ['f'] = from_float,
    ['d'] = from_double,
};

/* How far a column has been written. */
struct cursor {
    const struct source *source;
    const struct piece *piece;
    size_t row; /* counted from that piece, and perhaps past it */
    unsigned loss;
};

static void scatter(const float *column, size_t count, float *target, size_t stride)
{
#pragma GCC unroll 8
    for (size_t index = 0; index < count; index++) {
        target[index * stride] = column[index];
    }
}

static void write_down(struct cursor *cursor, size_t rows, float *target, size_t stride)
{
    narrower *narrow = narrowers[cursor->source->type];
    const size_t width = cursor->source->width;
    float column[TILE_ROWS];
    while (rows) {
        for (; cursor->row >= cursor->piece->rows; cursor->piece++) {
            cursor->row -= cursor->piece->rows;
        }
        const void *numbers = cursor->piece->numbers;
        const size_t count = width == 1 ? Py_MIN(rows, cursor->piece->rows - cursor->row) : 1;
        cursor->loss |=
            narrow(numbers, cursor->row * width, count * width, width == 1 ? column : target);
        if (width == 1) {
            scatter(column, count, target, stride);
        }
        cursor->row += count;
        target += count * stride;
        rows -= count;
    }
}

struct work {
    const struct source *sources;
    const struct piece *pieces;
    size_t source_count;
    size_t first;
    size_t rows;
    float *target;

    size_t shares;
    _Atomic size_t taken;
    struct cursor *cursors; /* for each source, share by share */
};

static void write_share(const struct work *work, size_t share)
{
    const size_t begin = work->rows * share / work->shares;
    const size_t end = work->rows * (share + 1) / work->shares;
    struct cursor *cursors = work->cursors + share * work->source_count;
    size_t stride = 0;
    for (size_t index = 0; index < work->source_count; index++) {
        const struct source *source = &work->sources[index];
        cursors[index] =
            (struct cursor){source, work->pieces + source->piece, .row = work->first + begin};
        stride += source->width;
    }
    for (size_t row = begin; row < end; row += TILE_ROWS) {
        float *target = work->target + row * stride;
        for (size_t index = 0; index < work->source_count; index++) {
            write_down(&cursors[index], Py_MIN(TILE_ROWS, end - row), target, stride);
            target += work->sources[index].width;
        }
    }
}

static void *write_shares(void *context)
{
    struct work *work = context;
    size_t share = 0;
    while ((share = atomic_fetch_add(&work->taken, 1)) < work->shares) {
        write_share(work, share);
    }
    return NULL;
}

static PyObject *losses_of(const struct work *work)
{
    PyObject *losses = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)work->source_count);
    for (size_t index = 0; losses && index < work->source_count; index++) {
        unsigned loss = 0;
        for (size_t share = 0; share < work->shares; share++) {
            loss |= work->cursors[share * work->source_count + index].loss;
        }
        PyBytes_AsString(losses)[index] = (char)loss;
    }
    return losses;
}

/* The threads are not Python's, since a signal could end the wait for those while they write. */
PyObject *interleave(PyObject *module, PyObject *arguments)
{
    struct work work = {0};
    Py_ssize_t source_bytes = 0;
    Py_ssize_t piece_bytes = 0;
    PyObject *address = NULL;
    if (!PyArg_ParseTuple(arguments, "y#y#nnOn", &work.sources, &source_bytes, &work.pieces,
                          &piece_bytes, &work.first, &work.rows, &address, &work.shares)) {
        return NULL;
    }
    work.source_count = (size_t)source_bytes / sizeof *work.sources;
    work.target = PyLong_AsVoidPtr(address);
    struct scratch *scratch = NULL;
    if (!PyErr_Occurred()) {
        work.cursors =
            scratch_allocate(&scratch, work.shares * work.source_count, sizeof *work.cursors);
    }
    PyObject *losses = NULL;
    if (work.cursors) {
        PyThreadState *thread_state = PyEval_SaveThread();
        crew_run((unsigned)work.shares, write_shares, &work);
        PyEval_RestoreThread(thread_state);
        losses = losses_of(&work);
    }
    scratch_free(scratch);
    return losses;
}
