/* All GPU kernels, as one module. */
#include "kernels/cuda/digest.cuh"
#include "kernels/cuda/frames.cuh"
#include "kernels/cuda/gather.cuh"
#include "kernels/cuda/jpeg.cuh"
#include "kernels/cuda/jpeg_index.cuh"
#include "kernels/cuda/patch.cuh"
#include "kernels/cuda/render.cuh"
