/* Hangs in the way that its argument names, or in the healthy modes does not hang. It says "ready"
 * once the threads concerned are asleep, and knows their ids and the locks' addresses. */
#include "truth.h"

#include <string.h>

enum {
    MAX_THREADS = 3
};

static pthread_mutex_t locks[MAX_THREADS];
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t all_hold;
static _Atomic int tids[MAX_THREADS];
static long ring = 2;
static volatile long work;

static void await_futex_sleep(int index)
{
    for (char text[8] = ""; strncmp(text, "202 ", 4) != 0; truth_sleep_us(1000)) {
        char path[64];
        snprintf(path, sizeof path, "/proc/self/task/%d/syscall", tids[index]);
        FILE *file = fopen(path, "r");
        if (file && !fgets(text, sizeof text, file))
            text[0] = '\0';
        if (file)
            fclose(file);
    }
}

NOINLINE void *transfer(void *argument)
{
    long index = (long)argument;
    pthread_mutex_lock(&locks[index]);
    pthread_barrier_wait(&all_hold);
    tids[index] = gettid();
    pthread_mutex_lock(&locks[(index + 1) % ring]);
    return NULL;
}

NOINLINE void *transfer_patiently(void *argument)
{
    long index = (long)argument;
    struct timespec until = {time(NULL) + 600, 0};
    pthread_mutex_lock(&locks[index]);
    pthread_barrier_wait(&all_hold);
    tids[index] = gettid();
    pthread_mutex_timedlock(&locks[(index + 1) % ring], &until);
    return NULL;
}

NOINLINE void *update_table(void *argument)
{
    long index = (long)argument;
    index ? pthread_rwlock_wrlock(&table) : pthread_mutex_lock(&locks[0]);
    pthread_barrier_wait(&all_hold);
    tids[index] = gettid();
    index ? pthread_mutex_lock(&locks[0]) : pthread_rwlock_rdlock(&table);
    return NULL;
}

NOINLINE void *hoard(void *how)
{
    strcmp(how, "readers") ? pthread_mutex_lock(&locks[0]) : pthread_rwlock_rdlock(&table);
    tids[0] = gettid();
    while (strcmp(how, "dead") != 0)
        if (strcmp(how, "computing") == 0)
            for (int i = 0; i < 1 << 30; i++)
                work++;
        else
            pause();
    return NULL;
}

NOINLINE void *victim(void *how)
{
    tids[1] = gettid();
    strcmp(how, "readers") ? pthread_mutex_lock(&locks[0]) : pthread_rwlock_wrlock(&table);
    return NULL;
}

/* Takes two locks in either order, but lets the first go rather than wait for the second. */
NOINLINE void *back_off(void *argument)
{
    for (long index = (long)argument;; truth_sleep_us(100)) {
        pthread_mutex_lock(&locks[index % 2]);
        truth_sleep_us(500);
        if (pthread_mutex_trylock(&locks[1 - index % 2]) == 0)
            pthread_mutex_unlock(&locks[1 - index % 2]);
        pthread_mutex_unlock(&locks[index % 2]);
    }
}

static void start_ring(void *(*run)(void *), long threads)
{
    ring = threads;
    pthread_barrier_init(&all_hold, NULL, threads);
    for (long i = 0; i < threads; i++)
        truth_thread("teller", run, (void *)i);
    for (int i = 0; i < threads; i++)
        await_futex_sleep(i);
}

static void start_hoard(char *how)
{
    pthread_t hoarder = truth_thread("hoarder", hoard, how);
    while (!tids[0])
        truth_sleep_us(1000);
    if (strcmp(how, "dead") == 0)
        pthread_join(hoarder, NULL);
    truth_thread("victim", victim, how);
    await_futex_sleep(1);
}

static void make_locks(const char *kind)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    if (strcmp(kind, "robust") == 0)
        pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    if (strcmp(kind, "inherit") == 0)
        pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    if (strcmp(kind, "recursive") == 0)
        pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    for (int i = 0; i < MAX_THREADS; i++)
        pthread_mutex_init(&locks[i], &attributes);
}

int main(int argc, char **argv)
{
    char *mode = argv[1];
    make_locks(argc > 2 ? argv[2] : "plain");
    if (strcmp(mode, "self") == 0)
        start_ring(transfer, 1);
    else if (strcmp(mode, "pair") == 0)
        start_ring(transfer, 2);
    else if (strcmp(mode, "triple") == 0)
        start_ring(transfer, 3);
    else if (strcmp(mode, "timed") == 0)
        start_ring(transfer_patiently, 2);
    else if (strcmp(mode, "rwlock") == 0)
        start_ring(update_table, 2);
    else if (strcmp(mode, "healthy") == 0)
        for (long i = 0; i < 4; i++)
            truth_thread("teller", back_off, (void *)i);
    else
        start_hoard(mode);
    truth_serve();
    printf("{\"tids\": [%d, %d, %d], \"locks\": [\"%p\", \"%p\", \"%p\"], \"table\": \"%p\"}\n",
           tids[0], tids[1], tids[2], (void *)&locks[0], (void *)&locks[1], (void *)&locks[2],
           (void *)&table);
    return 0;
}
