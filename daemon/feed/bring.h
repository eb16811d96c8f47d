/* Gets samples, or just the parts that are read, to where a device's kernels can read them. */
#pragma once

#include "daemon/feed/fetch.h"
#include "daemon/feed/round.h"
#include "daemon/feed/trace.h"

enum {
    SAMPLE_COPIES_MAX = 3
};

/* All of the sample as it is, into `target`. */
void bring_whole(struct round *round, const struct sample *sample, uint8_t *target);

/* What the first pass reads. Moves the trace's axes and strides to suit the address returned. */
const uint8_t *bring_window(struct round *round, const struct sample *sample,
                            const struct pass *pass, struct trace *trace);

/* The same for a JPEG, which it has decoded. It moves the job's axes, and sets its source. */
void bring_jpeg(struct round *round, const struct sample *sample, const struct pass *pass,
                struct render_job *first);

/* Whether the first pass reads a JPEG's pixels. A GPU may resize straight from the planes. */
bool bring_makes_pixels(const struct device *device, const struct pass *pass);

/* The other way: returns some of the sample for the CPU to read, until the lane's next claim. */
MUST_CHECK const uint8_t *bring_to_host(struct round *round, struct lane *lane,
                                        const struct sample *sample, uint64_t offset,
                                        uint64_t bytes, struct error *error);
