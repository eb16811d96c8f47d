#include "daemon/core/pool.h"

#include "base/memory.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <utlist.h>

struct worker {
    struct pool *pool;
    pthread_t thread;
};

struct pool {
    uv_async_t report;
    size_t outstanding; /* only the loop touches it */

    pthread_mutex_t mutex;
    pthread_cond_t has_work;
    struct task *urgent;
    struct task *bulk;
    struct task *finished;
    unsigned overtakes; /* since bulk work was last taken */
    bool stopping;

    unsigned threads;
    struct worker workers[];
};

/* Waits for a task, with the mutex held. NULL means stop. */
static struct task *take(struct pool *pool)
{
    while (!pool->urgent && !pool->bulk) {
        if (pool->stopping) {
            return NULL;
        }
        pthread_cond_wait(&pool->has_work, &pool->mutex);
    }
    bool is_bulk = !pool->urgent || pool->overtakes == OVERTAKES_MAX;
    pool->overtakes = is_bulk || !pool->bulk ? 0 : pool->overtakes + 1;
    struct task **queue = is_bulk ? &pool->bulk : &pool->urgent;
    struct task *task = *queue;
    DL_DELETE(*queue, task);
    return task;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct pool *pool = worker->pool;

    for (;;) {
        pthread_mutex_lock(&pool->mutex);
        struct task *task = take(pool);
        pthread_mutex_unlock(&pool->mutex);
        if (!task) {
            return NULL;
        }

        task->run(task, (unsigned)(worker - pool->workers));

        pthread_mutex_lock(&pool->mutex);
        DL_APPEND(pool->finished, task);
        pthread_mutex_unlock(&pool->mutex);
        uv_async_send(&pool->report);
    }
}

static void report_finished(uv_async_t *handle)
{
    struct pool *pool = handle->data;
    pthread_mutex_lock(&pool->mutex);
    struct task *finished = pool->finished;
    pool->finished = NULL;
    pthread_mutex_unlock(&pool->mutex);

    struct task *task = NULL;
    struct task *following = NULL;
    DL_FOREACH_SAFE(finished, task, following) {
        pool->outstanding--;
        task->done(task);
    }
    if (!pool->outstanding) {
        uv_unref((uv_handle_t *)&pool->report);
    }
}

struct pool *pool_create(uv_loop_t *loop, const char *name, unsigned threads, struct error *error)
{
    struct pool *pool = allocate(1, sizeof *pool + threads * sizeof pool->workers[0], error);
    if (!pool) {
        return NULL;
    }
    int result = uv_async_init(loop, &pool->report, report_finished);
    if (result < 0) {
        free(pool);
        error_set_system(error, -result, "cannot make the %s pool", name);
        return NULL;
    }
    pool->report.data = pool;
    uv_unref((uv_handle_t *)&pool->report);
    pthread_mutex_init(&pool->mutex, NULL);
    pthread_cond_init(&pool->has_work, NULL);

    for (; pool->threads < threads; pool->threads++) {
        struct worker *worker = &pool->workers[pool->threads];
        worker->pool = pool;
        result = pthread_create(&worker->thread, NULL, work, worker);
        if (result) {
            pool_destroy(pool);
            error_set_system(error, result, "cannot start %u %s threads", threads, name);
            return NULL;
        }
        pthread_setname_np(worker->thread, name);
    }
    return pool;
}

static void free_pool(uv_handle_t *handle)
{
    free(handle->data);
}

void pool_destroy(struct pool *pool)
{
    if (!pool) {
        return;
    }
    assert(!pool->outstanding);
    pthread_mutex_lock(&pool->mutex);
    pool->stopping = true;
    pthread_mutex_unlock(&pool->mutex);
    pthread_cond_broadcast(&pool->has_work);
    for (unsigned index = 0; index < pool->threads; index++) {
        pthread_join(pool->workers[index].thread, NULL);
    }
    pthread_cond_destroy(&pool->has_work);
    pthread_mutex_destroy(&pool->mutex);
    uv_close((uv_handle_t *)&pool->report, free_pool);
}

unsigned pool_threads(const struct pool *pool)
{
    return pool->threads;
}

static void enqueue(struct pool *pool, struct task **queue, struct task *task)
{
    pool->outstanding++;
    uv_ref((uv_handle_t *)&pool->report);

    pthread_mutex_lock(&pool->mutex);
    DL_APPEND(*queue, task);
    pthread_mutex_unlock(&pool->mutex);
    pthread_cond_signal(&pool->has_work);
}

void pool_submit(struct pool *pool, struct task *task)
{
    enqueue(pool, &pool->urgent, task);
}

void pool_submit_behind(struct pool *pool, struct task *task)
{
    enqueue(pool, &pool->bulk, task);
}
