/* From HDF5's types to gpufeed's, with h5py's conventions for bool and complex numbers. */
#include "base/memory.h"
#include "daemon/formats/hdf5/scanner/scanner.h"

#include <stdio.h>
#include <string.h>

/*
 * Each describe_ function fills in a member for a stored type. It returns a new handle of the type
 * that the member describes, which is the stored one where that will do, or this after a problem.
 */
#define NO_TYPE ((hid_t)-1)

static hid_t describe(hid_t type, struct hdf5_member *member);

static hid_t refuse(struct hdf5_member *member, const char *problem)
{
    snprintf(member->problem, sizeof member->problem, "%s", problem);
    return NO_TYPE;
}

/* Takes the standard type, and gives it the stored one's byte order. */
static hid_t adopt(hid_t standard, hid_t stored, enum dtype dtype, struct hdf5_member *member)
{
    const H5T_order_t order = H5Tget_order(stored);
    member->dtype = dtype;
    member->is_big_endian = order == H5T_ORDER_BE;
    checked(H5Tset_order(standard, member->is_big_endian ? H5T_ORDER_BE : H5T_ORDER_LE));
    return standard;
}

static hid_t describe_integer(hid_t type, struct hdf5_member *member)
{
    const bool is_bits = H5Tget_class(type) == H5T_BITFIELD;
    const bool is_signed = !is_bits && H5Tget_sign(type) == H5T_SGN_2;
    uint32_t size = 1;
    while (size < H5Tget_size(type) && size < 16) {
        size *= 2;
    }
    enum dtype dtype = DTYPE_UINT8;
    if (!dtype_from_kind(is_signed ? KIND_SIGNED : KIND_UNSIGNED, size, &dtype)) {
        return refuse(member, "holds integers of more than 64 bits; save it as int64");
    }
    const hid_t number = is_signed ? H5T_STD_I8LE : H5T_STD_U8LE;
    const hid_t standard = checked(H5Tcopy(is_bits ? H5T_STD_B8LE : number));
    checked(H5Tset_precision(standard, 8 * (size_t)size));
    return adopt(standard, type, dtype, member);
}

static hid_t describe_float(hid_t type, struct hdf5_member *member)
{
    static const struct {
        enum dtype dtype;
        size_t exponent_bits;
        size_t mantissa_bits;
    } forms[] = {
        {DTYPE_FLOAT16, 5, 10},
        {DTYPE_BFLOAT16, 8, 7},
        {DTYPE_FLOAT32, 8, 23},
        {DTYPE_FLOAT64, 11, 52},
    };
    size_t place = 0;
    size_t exponent_bits = 0;
    size_t mantissa_bits = 0;
    checked(H5Tget_fields(type, &place, &place, &exponent_bits, &place, &mantissa_bits));
    for (size_t index = 0; index < COUNT_OF(forms); index++) {
        const size_t size = dtypes[forms[index].dtype].size;
        const size_t exponent = forms[index].exponent_bits;
        const size_t mantissa = forms[index].mantissa_bits;
        if (H5Tget_size(type) > size || exponent_bits > exponent || mantissa_bits > mantissa) {
            continue;
        }
        const hid_t standard = checked(H5Tcopy(H5T_IEEE_F64LE));
        checked(H5Tset_fields(standard, exponent + mantissa, mantissa, exponent, 0, mantissa));
        checked(H5Tset_size(standard, size));
        checked(H5Tset_ebias(standard, ((size_t)1 << (exponent - 1)) - 1));
        return adopt(standard, type, forms[index].dtype, member);
    }
    return refuse(member, "holds long doubles, whose form differs between machines; save it as "
                          "float64");
}

static bool has_two_names(hid_t type, const char *first, const char *second)
{
    return H5Tget_nmembers(type) == 2 && H5Tget_member_index(type, first) >= 0 &&
           H5Tget_member_index(type, second) >= 0;
}

static bool has_value(hid_t type, const char *name, uint8_t expected)
{
    uint8_t value = 0;
    checked(H5Tenum_valueof(type, name, &value));
    return value == expected;
}

static hid_t describe_enumeration(hid_t type, struct hdf5_member *member)
{
    const hid_t base = checked(H5Tget_super(type));
    hid_t served = describe_integer(base, member);
    /* Between two enumerations the library would change the values that have no name. */
    if (served != NO_TYPE && H5Tequal(base, served) > 0) {
        H5Tclose(served);
        served = checked(H5Tcopy(type));
    }
    if (H5Tget_size(type) == 1 && H5Tget_size(base) == 1 && has_two_names(type, "FALSE", "TRUE") &&
        has_value(type, "FALSE", 0) && has_value(type, "TRUE", 1)) {
        member->dtype = DTYPE_BOOL;
    }
    H5Tclose(base);
    return served;
}

/* Whether it is two floats named "r" and "i", laid out as NumPy has a complex number. */
static bool describe_complex(hid_t type, struct hdf5_member *member)
{
    if (!has_two_names(type, "r", "i") || H5Tget_member_index(type, "r") != 0 ||
        H5Tget_member_class(type, 0) != H5T_FLOAT) {
        return false;
    }
    struct hdf5_member part = {0};
    const hid_t real = checked(H5Tget_member_type(type, 0));
    const hid_t imaginary = checked(H5Tget_member_type(type, 1));
    const hid_t served = describe_float(real, &part);
    const size_t size = H5Tget_size(real);
    enum dtype dtype = DTYPE_COMPLEX64;
    const bool is_complex = H5Tequal(real, served) > 0 && H5Tequal(real, imaginary) > 0 &&
                            H5Tget_member_offset(type, 1) == size &&
                            H5Tget_size(type) == 2 * size &&
                            dtype_from_kind(KIND_COMPLEX, 2 * (uint32_t)size, &dtype);
    H5Tclose(real);
    H5Tclose(imaginary);
    H5Tclose(served);
    member->dtype = dtype;
    member->is_big_endian = part.is_big_endian;
    return is_complex;
}

static hid_t describe_array(hid_t type, struct hdf5_member *member)
{
    const unsigned rank = (unsigned)checked(H5Tget_array_ndims(type));
    if (rank > SAMPLE_RANK_MAX - member->rank) {
        return refuse(member, PROBLEM_RANK);
    }
    hsize_t sizes[SAMPLE_RANK_MAX];
    checked(H5Tget_array_dims2(type, sizes));
    for (unsigned axis = 0; axis < rank; axis++) {
        member->sizes[member->rank++] = sizes[axis];
    }
    const hid_t base = checked(H5Tget_super(type));
    const hid_t element = describe(base, member);
    H5Tclose(base);
    if (element == NO_TYPE) {
        return NO_TYPE;
    }
    const hid_t served = checked(H5Tarray_create2(element, rank, sizes));
    H5Tclose(element);
    return served;
}

static hid_t describe(hid_t type, struct hdf5_member *member)
{
    switch (H5Tget_class(type)) {
    case H5T_INTEGER:
    case H5T_BITFIELD:
        return describe_integer(type, member);
    case H5T_FLOAT:
        return describe_float(type, member);
    case H5T_ENUM:
        return describe_enumeration(type, member);
    case H5T_ARRAY:
        return describe_array(type, member);
    case H5T_COMPOUND:
        if (describe_complex(type, member)) {
            return checked(H5Tcopy(type));
        }
        return refuse(member, "holds records within records; save their members side by side");
    case H5T_STRING:
        return refuse(member, "holds strings" USE_NUMBERS);
    case H5T_REFERENCE:
        return refuse(member, "holds references to other objects" USE_NUMBERS);
    case H5T_VLEN:
        return refuse(member, NESTED_RUNS);
    default:
        return refuse(member, "holds bytes of no stated type" USE_NUMBERS);
    }
}

static bool is_fixed_bytes(hid_t type)
{
    const H5T_class_t class = H5Tget_class(type);
    return class == H5T_OPAQUE || (class == H5T_STRING && H5Tis_variable_str(type) == 0);
}

/*
 * Records stay as they are stored only if all members are plain, since the library tells the
 * offsets that they would have in memory. Otherwise the members that can be served are packed.
 */
static void describe_records(hid_t type, struct items *items)
{
    const hid_t packed = checked(H5Tcreate(H5T_COMPOUND, 1));
    size_t packed_bytes = 0;
    items->is_as_stored = true;
    for (unsigned index = 0; index < items->member_count; index++) {
        struct hdf5_member *member = &items->members[index];
        char *name = H5Tget_member_name(type, index);
        checked(name ? 0 : -1);
        snprintf(member->name, sizeof member->name, "%s", name);
        const hid_t stored = checked(H5Tget_member_type(type, index));
        const hid_t served = describe(stored, member);
        if (served == NO_TYPE) {
            items->is_as_stored &= is_fixed_bytes(stored);
        } else {
            items->is_as_stored &= H5Tequal(stored, served) > 0;
            items->served_count++;
            member->offset = packed_bytes;
            packed_bytes += H5Tget_size(served);
            checked(H5Tset_size(packed, packed_bytes));
            checked(H5Tinsert(packed, name, member->offset, served));
            H5Tclose(served);
        }
        H5Tclose(stored);
        H5free_memory(name);
    }
    items->type = packed;
}

void scanner_describe_items(hid_t type, bool may_stay, struct items *items)
{
    const H5T_class_t class = H5Tget_class(type);
    struct hdf5_member unused = {0};
    *items = (struct items){
        .member_count = 1,
        .has_records = class == H5T_COMPOUND && !describe_complex(type, &unused),
        .is_ragged = class == H5T_VLEN,
    };
    if (items->has_records) {
        items->member_count = (uint32_t)checked(H5Tget_nmembers(type));
    }
    if (items->member_count > FIELDS_MAX) {
        scanner_quit(ERROR_DATA, "there are more than %d fields", FIELDS_MAX);
    }
    items->members = scanner_allocate(items->member_count, sizeof *items->members);

    if (items->has_records) {
        describe_records(type, items);
        items->is_as_stored &= may_stay;
        for (unsigned index = 0; items->is_as_stored && index < items->member_count; index++) {
            items->members[index].offset = H5Tget_member_offset(type, index);
        }
        items->bytes = H5Tget_size(items->is_as_stored ? type : items->type);
        return;
    }
    const hid_t stored = checked(items->is_ragged ? H5Tget_super(type) : H5Tcopy(type));
    items->type = describe(stored, items->members);
    if (items->type != NO_TYPE) {
        items->served_count = 1;
        items->bytes = H5Tget_size(items->type);
        items->is_as_stored = !items->is_ragged && H5Tequal(stored, items->type) > 0;
    }
    H5Tclose(stored);
}
