#include "client/progress.h"

#include "base/size.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    BAR_WIDTH = 16,
    SUBJECT_WIDTH = 20,
};

static struct size_text amount(const Gpufeed__Progress *message, uint64_t count)
{
    struct size_text text = size_text(count);
    if (strcmp(message->unit, "bytes") != 0) {
        snprintf(text.text, sizeof text.text, "%" PRIu64, count);
    }
    return text;
}

void progress_report(const Gpufeed__Progress *message, progress_callback *callback, void *context)
{
    static const char full[BAR_WIDTH + 1] = "################";
    char subject[SUBJECT_WIDTH + 1];
    text_printable(subject, sizeof subject, basename(message->subject));
    const char *unit = strcmp(message->unit, "bytes") != 0 ? message->unit : "";

    char line[160];
    if (message->total) {
        double share = (double)MIN(message->done, message->total) / (double)message->total;
        snprintf(line, sizeof line, "%s %s [%-*.*s] %3d%% %s of %s %s", message->activity, subject,
                 BAR_WIDTH, (int)(share * BAR_WIDTH), full, (int)(share * 100),
                 amount(message, message->done).text, amount(message, message->total).text, unit);
    } else {
        snprintf(line, sizeof line, "%s %s: %s %s", message->activity, subject,
                 amount(message, message->done).text, unit);
    }
    const gf_progress progress = {message->activity, message->subject, message->unit,
                                  message->done,     message->total,   line};
    callback(context, &progress);
}
