/* Embeds the fat binary, whose path the build passes as CUDA_IMAGE_PATH. */
#include "kernels/cuda/grid.h"

#ifdef CUDA_IMAGE_PATH
#define CUDA_IMAGE_BYTES ".incbin \"" CUDA_IMAGE_PATH "\"\n"
#else
#define CUDA_IMAGE_BYTES ""
#endif

__asm__(".pushsection .rodata\n"
        ".globl cuda_image, cuda_image_size\n"
        ".balign 16\n"
        "cuda_image:\n" CUDA_IMAGE_BYTES "1:\n"
        ".balign 8\n"
        "cuda_image_size: .quad 1b - cuda_image\n"
        ".popsection\n");
