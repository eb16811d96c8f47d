#include "daemon/feed/round.h"

#include "daemon/feed/expansion.h"

void round_begin(struct round *round, const struct claim *claim, uint64_t rows)
{
    const struct framing framing = round->column->framing;
    round->claim = claim;
    round->staging = (struct space){claim ? claim->staging : NULL, 0};
    round->scratch = (struct space){claim ? claim->scratch : NULL, 0};
    round->frames = (struct launch){
        .jobs =
            space_take(&round->staging, framing.compressor ? rows * sizeof(struct frames_job) : 0),
        .expansion.framing = framing,
    };
}

bool round_claim(struct round *round, struct lane *lane, struct lane_needs needs,
                 struct claim *claim, struct error *error)
{
    if (round->counted.frame_count) {
        if (!round->device->operations->measure_expansion(round->device, &round->counted, error)) {
            return false;
        }
        needs.scratch += expansion_bytes(&round->counted);
    }
    return lane_claim(lane, needs, claim, error);
}

bool round_launch(const struct round *round, struct launch launch, enum kernel kernel,
                  struct error *error)
{
    if (!launch.job_count) {
        return true;
    }
    launch.kernel = kernel;
    launch.jobs = round_staged(round, launch.jobs);
    return round->device->operations->launch(round->device, &launch, error);
}

static bool expand(struct round *round, struct error *error)
{
    struct expansion *expansion = &round->frames.expansion;
    expansion->workspace_bytes = round->counted.workspace_bytes;
    expansion_place(expansion, space_take(&round->scratch, expansion_bytes(expansion)));
    return round_launch(round, round->frames, KERNEL_FRAMES_LIST, error) &&
           round->device->operations->decompress(round->device, expansion, error) &&
           round_launch(round, round->frames, KERNEL_FRAMES_UNDO, error);
}

bool round_send(struct round *round, struct lane *lane, struct error *error)
{
    return copies_queue(&round->copies, round->device, error) &&
           lane_upload(lane, round->claim, error) &&
           (!round->frames.job_count || expand(round, error));
}
