/* Holds base/cuda_driver.h to the toolkit's header. Compiling this file is the test. */
#include "base/cuda_driver.h"

#include <assert.h>
#include <cuda.h>

#define SAME_NUMBER(ours, theirs) static_assert((int)(ours) == (int)(theirs), #ours " is " #theirs)

SAME_NUMBER(CUDA_OK, CUDA_SUCCESS);
SAME_NUMBER(CUDA_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY);
SAME_NUMBER(CUDA_NOT_INITIALIZED, CUDA_ERROR_NOT_INITIALIZED);
SAME_NUMBER(CUDA_STUB_LIBRARY, CUDA_ERROR_STUB_LIBRARY);
SAME_NUMBER(CUDA_NO_DEVICE, CUDA_ERROR_NO_DEVICE);
SAME_NUMBER(CUDA_NOT_READY, CUDA_ERROR_NOT_READY);
SAME_NUMBER(CUDA_ALLOCATION_PINNED, CU_MEM_ALLOCATION_TYPE_PINNED);
SAME_NUMBER(CUDA_LOCATION_DEVICE, CU_MEM_LOCATION_TYPE_DEVICE);
SAME_NUMBER(CUDA_HANDLE_DESCRIPTOR, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
SAME_NUMBER(CUDA_ACCESS_READ, CU_MEM_ACCESS_FLAGS_PROT_READ);
SAME_NUMBER(CUDA_ACCESS_READ_WRITE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
SAME_NUMBER(CUDA_GRANULARITY_MINIMUM, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
SAME_NUMBER(CUDA_REGISTER_PORTABLE, CU_MEMHOSTREGISTER_PORTABLE);
SAME_NUMBER(CUDA_CLASSIC_LAZY_PEER_ACCESS, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
SAME_NUMBER(CUDA_STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING);
SAME_NUMBER(CUDA_EVENT_WITHOUT_TIMING, CU_EVENT_DISABLE_TIMING);
SAME_NUMBER(CUDA_CONTEXT_BLOCKING_WAITS, CU_CTX_SCHED_BLOCKING_SYNC);
SAME_NUMBER(CUDA_MEMORY_UNIFIED, CU_MEMORYTYPE_UNIFIED);
SAME_NUMBER(CUDA_POINTER_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
SAME_NUMBER(CUDA_DEVICE_EXPORTS_DESCRIPTORS,
            CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);

/* To C a pointer is no integer constant, but compilers fold one in this form. */
#define FOLDED(pointer) (__builtin_constant_p((uintptr_t)(pointer)) ? (uintptr_t)(pointer) : 0)
static_assert(FOLDED(CUDA_THREAD_STREAM) &&
                  FOLDED(CUDA_THREAD_STREAM) == FOLDED(CU_STREAM_PER_THREAD),
              "CUDA_THREAD_STREAM is CU_STREAM_PER_THREAD");

#define SAME_SIZE(ours, theirs) SAME_NUMBER(sizeof(ours), sizeof(theirs))

SAME_SIZE(cuda_allocation, CUmemGenericAllocationHandle);
SAME_SIZE(void *, CUdeviceptr);
SAME_SIZE(int, CUresult);
SAME_SIZE(struct cuda_location, CUmemLocation);
SAME_SIZE(struct cuda_allocation_properties, CUmemAllocationProp);
SAME_SIZE(struct cuda_access, CUmemAccessDesc);
SAME_SIZE(struct cuda_classic_handle, CUipcMemHandle);
SAME_SIZE(struct cuda_copy_2d, CUDA_MEMCPY2D);

#define MEMBER_END(type, member) (offsetof(type, member) + sizeof(__typeof__(((type *)0)->member)))
#define SAME_MEMBER(ours, our_member, theirs, their_member)                         \
    SAME_NUMBER(offsetof(struct ours, our_member), offsetof(theirs, their_member)); \
    SAME_NUMBER(MEMBER_END(struct ours, our_member), MEMBER_END(theirs, their_member))

SAME_MEMBER(cuda_location, type, CUmemLocation, type);
SAME_MEMBER(cuda_location, ordinal, CUmemLocation, id);
SAME_MEMBER(cuda_allocation_properties, type, CUmemAllocationProp, type);
SAME_MEMBER(cuda_allocation_properties, handle_types, CUmemAllocationProp, requestedHandleTypes);
SAME_MEMBER(cuda_allocation_properties, location, CUmemAllocationProp, location);
SAME_MEMBER(cuda_allocation_properties, unused, CUmemAllocationProp, win32HandleMetaData);
SAME_MEMBER(cuda_allocation_properties, flags, CUmemAllocationProp, allocFlags);
SAME_MEMBER(cuda_access, location, CUmemAccessDesc, location);
SAME_MEMBER(cuda_access, flags, CUmemAccessDesc, flags);
SAME_MEMBER(cuda_copy_2d, source.x, CUDA_MEMCPY2D, srcXInBytes);
SAME_MEMBER(cuda_copy_2d, source.y, CUDA_MEMCPY2D, srcY);
SAME_MEMBER(cuda_copy_2d, source.memory_type, CUDA_MEMCPY2D, srcMemoryType);
SAME_MEMBER(cuda_copy_2d, source.host, CUDA_MEMCPY2D, srcHost);
SAME_MEMBER(cuda_copy_2d, source.address, CUDA_MEMCPY2D, srcDevice);
SAME_MEMBER(cuda_copy_2d, source.array, CUDA_MEMCPY2D, srcArray);
SAME_MEMBER(cuda_copy_2d, source.pitch, CUDA_MEMCPY2D, srcPitch);
/* The rest of the target follows, since the two sides have one type. */
SAME_MEMBER(cuda_copy_2d, target.x, CUDA_MEMCPY2D, dstXInBytes);
SAME_MEMBER(cuda_copy_2d, target.address, CUDA_MEMCPY2D, dstDevice);
SAME_MEMBER(cuda_copy_2d, target.pitch, CUDA_MEMCPY2D, dstPitch);
SAME_MEMBER(cuda_copy_2d, width, CUDA_MEMCPY2D, WidthInBytes);
SAME_MEMBER(cuda_copy_2d, height, CUDA_MEMCPY2D, Height);

/*
 * Zero converts to every kind of parameter, so a call with a zero for each of ours compiles only if
 * the toolkit has the function, with as many. The function's name must be its own, too: one that
 * the header turns into a later version would be loaded with the old meaning.
 */
#define TWELFTH(a, b, c, d, e, f, g, h, i, j, k, chosen, ...) chosen
#define ZEROS_FOR(...)                                                                      \
    TWELFTH(__VA_ARGS__, (0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0), (0, 0, 0, 0, 0, 0, 0, 0, 0, 0), \
            (0, 0, 0, 0, 0, 0, 0, 0, 0), (0, 0, 0, 0, 0, 0, 0, 0), (0, 0, 0, 0, 0, 0, 0),   \
            (0, 0, 0, 0, 0, 0), (0, 0, 0, 0, 0), (0, 0, 0, 0), (0, 0, 0), (0, 0), (0), )
#define TEXT(name) #name

/* "void" counts as one parameter above. */
#define cuCtxSynchronize(nothing) cuCtxSynchronize()
/* Zero does not convert to a structure. */
#define cuIpcOpenMemHandle_v2(address, handle, flags) \
    cuIpcOpenMemHandle_v2(address, (CUipcMemHandle){{handle}}, flags)
#define APPLY(function, arguments) function arguments

#define X(member, symbol, ...)                                         \
    SAME_SIZE(int, __typeof__(APPLY(symbol, ZEROS_FOR(__VA_ARGS__)))); \
    SAME_NUMBER(sizeof #symbol, sizeof TEXT(symbol));
CUDA_FUNCTIONS(X)

#if CUDA_VERSION >= 12050
X(context_record_event, cuCtxRecordEvent, cuda_context context, cuda_event event)
#endif

#if CUDA_VERSION >= 13000
X(copy_batch, cuMemcpyBatchAsync_v2, targets, sources, sizes, count, attributes, starts,
  attribute_count, stream)
SAME_NUMBER(CUDA_COPY_IN_STREAM_ORDER, CU_MEMCPY_SRC_ACCESS_ORDER_STREAM);
SAME_NUMBER(CUDA_COPY_BESIDE_KERNELS, CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE);
SAME_SIZE(struct cuda_copy_attributes, CUmemcpyAttributes);
SAME_MEMBER(cuda_copy_attributes, order, CUmemcpyAttributes, srcAccessOrder);
SAME_MEMBER(cuda_copy_attributes, flags, CUmemcpyAttributes, flags);
#endif
