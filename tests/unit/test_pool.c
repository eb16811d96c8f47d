#include "daemon/core/pool.h"

#include "tests/unit/loop_fixture.h"

struct job {
    struct task task;
    int runs;
    int reports;
    int repeats;
    int turn;
    unsigned thread;
    pthread_t ran_on;
    pthread_t reported_on;
};

static struct pool *pool;
static _Atomic int turns;
static pthread_barrier_t barrier;

static int set_up(void **state)
{
    open_loop();
    turns = 0;
    return 0;
}

static int tear_down(void **state)
{
    pool_destroy(pool);
    close_loop();
    return 0;
}

static void create_pool(unsigned threads)
{
    assert_succeeds(pool = pool_create(&loop, "test", threads, &error));
    assert_int_equal(pool_threads(pool), threads);
}

static void note_run(struct task *task, unsigned thread)
{
    struct job *job = CONTAINER_OF(task, struct job, task);
    job->runs++;
    job->turn = turns++;
    job->thread = thread;
    job->ran_on = pthread_self();
}

static void meet_and_note_run(struct task *task, unsigned thread)
{
    pthread_barrier_wait(&barrier);
    note_run(task, thread);
}

static void note_report(struct task *task)
{
    struct job *job = CONTAINER_OF(task, struct job, task);
    job->reported_on = pthread_self();
    if (job->reports++ < job->repeats) {
        pool_submit(pool, task);
    }
}

static struct task *prepare(struct job *job, void (*run)(struct task *task, unsigned thread))
{
    *job = (struct job){.task = {.run = run, .done = note_report}};
    return &job->task;
}

static void each_task_runs_once_off_the_loop_and_reports_on_it(void **state)
{
    static struct job jobs[1000];
    create_pool(4);
    for (size_t index = 0; index < COUNT_OF(jobs); index++) {
        pool_submit(pool, prepare(&jobs[index], note_run));
    }
    run_loop();
    for (const struct job *job = jobs; job < jobs + COUNT_OF(jobs); job++) {
        assert_int_equal(job->runs, 1);
        assert_int_equal(job->reports, 1);
        assert_false(pthread_equal(job->ran_on, pthread_self()));
        assert_true(pthread_equal(job->reported_on, pthread_self()));
    }
}

static void an_idle_pool_does_not_keep_the_loop_alive(void **state)
{
    create_pool(2);
    assert_false(uv_loop_alive(&loop));
}

static void tasks_that_run_together_have_different_thread_numbers(void **state)
{
    struct job jobs[3];
    create_pool(COUNT_OF(jobs));
    pthread_barrier_init(&barrier, NULL, COUNT_OF(jobs));
    for (size_t index = 0; index < COUNT_OF(jobs); index++) {
        pool_submit(pool, prepare(&jobs[index], meet_and_note_run));
    }
    run_loop();
    pthread_barrier_destroy(&barrier);
    assert_int_equal(1 << jobs[0].thread | 1 << jobs[1].thread | 1 << jobs[2].thread, 7);
}

static void bulk_work_waits_behind_other_work(void **state)
{
    struct job jobs[5];
    create_pool(1);
    pthread_barrier_init(&barrier, NULL, 2);
    pool_submit(pool, prepare(&jobs[0], meet_and_note_run));
    pool_submit_behind(pool, prepare(&jobs[3], note_run));
    pool_submit(pool, prepare(&jobs[1], note_run));
    pool_submit_behind(pool, prepare(&jobs[4], note_run));
    pool_submit(pool, prepare(&jobs[2], note_run));
    pthread_barrier_wait(&barrier);
    run_loop();
    pthread_barrier_destroy(&barrier);
    for (size_t index = 0; index < COUNT_OF(jobs); index++) {
        assert_int_equal(jobs[index].turn, index);
    }
}

static void bulk_work_is_not_starved(void **state)
{
    struct job first;
    struct job bulk;
    struct job others[2 * OVERTAKES_MAX];
    create_pool(1);
    pthread_barrier_init(&barrier, NULL, 2);
    pool_submit(pool, prepare(&first, meet_and_note_run));
    pool_submit_behind(pool, prepare(&bulk, note_run));
    for (size_t index = 0; index < COUNT_OF(others); index++) {
        pool_submit(pool, prepare(&others[index], note_run));
    }
    pthread_barrier_wait(&barrier);
    run_loop();
    pthread_barrier_destroy(&barrier);
    /* The first task overtakes it only if the thread had not taken that yet. */
    assert_in_range(bulk.turn, OVERTAKES_MAX, OVERTAKES_MAX + 1);
}

static void a_task_may_be_submitted_again_from_its_report(void **state)
{
    struct job jobs[8];
    create_pool(2);
    for (size_t index = 0; index < COUNT_OF(jobs); index++) {
        prepare(&jobs[index], note_run);
        jobs[index].repeats = 49;
        pool_submit(pool, &jobs[index].task);
    }
    run_loop();
    for (size_t index = 0; index < COUNT_OF(jobs); index++) {
        assert_int_equal(jobs[index].runs, 50);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_task_runs_once_off_the_loop_and_reports_on_it),
        TEST(an_idle_pool_does_not_keep_the_loop_alive),
        TEST(tasks_that_run_together_have_different_thread_numbers),
        TEST(bulk_work_waits_behind_other_work),
        TEST(bulk_work_is_not_starved),
        TEST(a_task_may_be_submitted_again_from_its_report),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
