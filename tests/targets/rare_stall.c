/* Workers contend briefly for one mutex, beside an idle pool. At each SIGUSR1, flush_ledger holds
 * the mutex for 300 ms: asleep, on a CPU ("busy"), or for good ("forever"). With "churn", a
 * thousand threads with names of their own start and end each second. */
#include "truth.h"

#include <semaphore.h>
#include <string.h>

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER, jobs = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t no_jobs = PTHREAD_COND_INITIALIZER;
static sem_t flush_wanted;
static const char *mode = "";
static volatile long entries, flushes;

static NOINLINE void post_entry(void)
{
    pthread_mutex_lock(&ledger);
    truth_spin_us(50);
    pthread_mutex_unlock(&ledger);
    entries++;
}

static NOINLINE void write_archive(void)
{
    if (strcmp(mode, "busy") == 0)
        truth_spin_us(300000);
    else
        truth_sleep_us(strcmp(mode, "forever") == 0 ? 3600000000 : 300000);
    flushes++;
}

static NOINLINE void flush_ledger(void)
{
    pthread_mutex_lock(&ledger);
    write_archive();
    pthread_mutex_unlock(&ledger);
    entries++;
}

static void *worker(void *unused)
{
    for (; !truth_stopping; truth_sleep_us(100))
        post_entry();
    return unused;
}

static void *flusher(void *unused)
{
    while (!truth_stopping)
        if (sem_wait(&flush_wanted) == 0)
            flush_ledger();
    return unused;
}

static void *idler(void *unused)
{
    pthread_mutex_lock(&jobs);
    while (!truth_stopping)
        pthread_cond_wait(&no_jobs, &jobs);
    pthread_mutex_unlock(&jobs);
    return unused;
}

static void *request(void *number)
{
    char name[16];
    snprintf(name, sizeof name, "req-%d", *(const int *)number);
    prctl(PR_SET_NAME, name);
    post_entry();
    return NULL;
}

static void *churner(void *unused)
{
    for (int number = 0; !truth_stopping; number++) {
        long long next_ns = truth_now_ns() + 1000000;
        pthread_join(truth_thread("req", request, &number), NULL);
        long long left_us = (next_ns - truth_now_ns()) / 1000 - 60;
        if (left_us > 0)
            truth_sleep_us((long)left_us);
    }
    return unused;
}

static void want_flush(int number)
{
    (void)number;
    sem_post(&flush_wanted);
}

int main(int argc, char **argv)
{
    mode = argc > 1 ? argv[1] : mode;
    sem_init(&flush_wanted, 0, 0);
    signal(SIGUSR1, want_flush);
    for (int i = 0; i < 3; i++) {
        truth_thread("worker", worker, NULL);
        truth_thread("idler", idler, NULL);
    }
    truth_thread("flusher", flusher, NULL);
    if (strcmp(mode, "churn") == 0)
        truth_thread("churner", churner, NULL);
    truth_serve();
    printf("{\"flushes\": %ld}\n", flushes);
    return 0;
}
