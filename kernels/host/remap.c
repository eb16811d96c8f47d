#include "kernels/host/kernels.h"
#include "kernels/render.h"

/* With constants for the types, the choices among them fold away. */
KERNEL_INLINE void remap_as(struct render render, const struct render_job job,
                            enum dtype source_type, enum dtype target_type)
{
    render.source_type = source_type;
    render.target_type = target_type;
    for (int32_t y = 0; y < job.y.size; y++) {
        for (int32_t channel = 0; channel < render.channels; channel++) {
            for (int32_t x = 0; x < job.x.size; x++) {
                remap_element(&render, &job, x, y, channel);
            }
        }
    }
}

void host_remap(const struct render *render, const struct render_job *job)
{
    enum dtype source_type = render->source_type;
    enum dtype target_type = render->target_type;
    if (source_type == DTYPE_UINT8 && target_type == DTYPE_UINT8) {
        remap_as(*render, *job, DTYPE_UINT8, DTYPE_UINT8);
    } else if (source_type == DTYPE_UINT8 && target_type == DTYPE_FLOAT32) {
        remap_as(*render, *job, DTYPE_UINT8, DTYPE_FLOAT32);
    } else if (source_type == DTYPE_FLOAT32 && target_type == DTYPE_FLOAT32) {
        remap_as(*render, *job, DTYPE_FLOAT32, DTYPE_FLOAT32);
    } else {
        remap_as(*render, *job, source_type, target_type);
    }
}
