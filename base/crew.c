#include "base/crew.h"

#include <pthread.h>

enum {
    HELPERS_MAX = 15
};

void crew_run(unsigned threads, void *(*work)(void *context), void *context)
{
    pthread_t helpers[HELPERS_MAX];
    unsigned count = 0;
    while (count + 1 < threads && count < HELPERS_MAX &&
           !pthread_create(&helpers[count], NULL, work, context)) {
        count++;
    }
    work(context);
    while (count) {
        pthread_join(helpers[--count], NULL);
    }
}
