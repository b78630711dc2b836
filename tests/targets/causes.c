/* One form of contention, chosen by name. Each scene is a list of functions that threads call in a
 * loop, beside a pool of idle threads of every kind. */
#include "truth.h"

#include <link.h>
#include <malloc.h>
#include <sched.h>
#include <semaphore.h>
#include <string.h>

enum {
    MAX_THREADS = 8,
    BUCKETS = 2000,
};

static pthread_mutex_t outer = PTHREAD_MUTEX_INITIALIZER, middle = PTHREAD_MUTEX_INITIALIZER,
                       inner = PTHREAD_MUTEX_INITIALIZER;
static volatile long turns;

static void compute_us(long us)
{
    long long end_ns = truth_clock_ns(CLOCK_THREAD_CPUTIME_ID) + us * 1000;
    while (truth_clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
        for (volatile int i = 0; i < 1000; i++)
            continue;
}

#define HOLDER(name, mutex, work, pause_us)                                                        \
    NOINLINE void name(void)                                                                       \
    {                                                                                              \
        pthread_mutex_lock(mutex);                                                                 \
        work;                                                                                      \
        pthread_mutex_unlock(mutex);                                                               \
        if (pause_us)                                                                              \
            truth_sleep_us(pause_us);                                                              \
        turns++;                                                                                   \
    }

HOLDER(peek, &outer, turns++, 1000)
HOLDER(flush, &outer, truth_sleep_us(20000), 10000)
HOLDER(crunch, &outer, compute_us(10000), 20000)
HOLDER(count, &outer, for (volatile int i = 0; i < 20000; i++) continue, 0)
HOLDER(starve, &outer, compute_us(2000), 1000)
HOLDER(store, &inner, truth_sleep_us(30000), 2000)
HOLDER(pass_inner, &inner, turns++, 0)
HOLDER(stage, &middle, pass_inner(), 2000)
HOLDER(pass_middle, &middle, turns++, 0)
HOLDER(handle, &outer, pass_middle(), 2000)

NOINLINE void hog(void)
{
    compute_us(1000);
}

NOINLINE void alone(void)
{
    static __thread pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&own);
    truth_sleep_us(1000);
    pthread_mutex_unlock(&own);
}

NOINLINE void allocate(void)
{
    void *volatile block = malloc(50000);
    free(block);
    turns++;
}

static FILE *sink;

NOINLINE void print(void)
{
    fprintf(sink, "%f %ld\n", 1.0 / 3, turns++);
    turns++;
}

NOINLINE void stamp(void)
{
    struct tm fields;
    time_t when = turns;
    localtime_r(&when, &fields);
    turns++;
}

static int dawdle(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)module, (void)size, (void)unused;
    truth_sleep_us(1000);
    return 1;
}

NOINLINE void list_modules(void)
{
    dl_iterate_phdr(dawdle, NULL);
    truth_sleep_us(200); /* or one thread could keep it for good */
    turns++;
}

static pthread_mutex_t *buckets;

/* The threads move through the buckets together, by the clock. */
NOINLINE void visit_bucket(void)
{
    pthread_mutex_t *bucket = &buckets[truth_now_ns() / 1000000 % BUCKETS];
    pthread_mutex_lock(bucket);
    truth_sleep_us(200);
    pthread_mutex_unlock(bucket);
    turns++;
}

static pthread_cond_t gate_free = PTHREAD_COND_INITIALIZER;
static int gate_taken;

/* A lock that is built from a condition variable. */
NOINLINE void pass_gate(void)
{
    pthread_mutex_lock(&outer);
    while (gate_taken)
        pthread_cond_wait(&gate_free, &outer);
    gate_taken = 1;
    pthread_mutex_unlock(&outer);
    truth_sleep_us(500);
    pthread_mutex_lock(&outer);
    gate_taken = 0;
    pthread_mutex_unlock(&outer);
    pthread_cond_signal(&gate_free);
    truth_sleep_us(100);
}

static pthread_cond_t news = PTHREAD_COND_INITIALIZER;

HOLDER(listen_for_news, &outer, pthread_cond_wait(&news, &outer), 0)
HOLDER(announce, &outer, (pthread_cond_broadcast(&news), truth_sleep_us(10000)), 10000)

NOINLINE void wait_with_deadline(void)
{
    struct timespec deadline = {time(NULL) + 60, 0};
    if (pthread_mutex_timedlock(&outer, &deadline) == 0)
        pthread_mutex_unlock(&outer);
    truth_sleep_us(1000);
}

static const struct scene {
    const char *name;
    int one_cpu;
    void (*steps[MAX_THREADS])(void);
} scenes[] = {
    {"healthy", 0, {alone, alone, alone}},
    {"blocking", 0, {flush, peek, peek}},
    {"computation", 0, {crunch, peek, peek}},
    {"convoy", 0, {count, count}},
    {"cpu_shortage", 1, {starve, starve, hog, hog, hog, hog, hog, hog}},
    {"nested", 0, {store, stage, handle, peek, peek}},
    /* On two CPUs each arena may get one to itself, and then hardly anyone waits. */
    {"allocator", 1, {allocate, allocate, allocate, allocate}},
    {"stdio", 0, {print, print, print}},
    {"time_zone", 0, {stamp, stamp, stamp}},
    {"loader", 0, {list_modules, list_modules}},
    {"buckets", 0, {visit_bucket, visit_bucket, visit_bucket}},
    {"gate", 0, {pass_gate, pass_gate, pass_gate, pass_gate}},
    {"retake", 0, {announce, listen_for_news, listen_for_news}},
    {"timed", 0, {flush, wait_with_deadline}},
};

static void *repeat(void *step)
{
    while (!truth_stopping)
        (*(void (**)(void))step)();
    return NULL;
}

static void *idle_on_condvar(void *unused)
{
    static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t pool_wakeup = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&pool_lock);
    while (!truth_stopping)
        pthread_cond_wait(&pool_wakeup, &pool_lock);
    return unused;
}

static void *idle_on_semaphore(void *unused)
{
    static sem_t tickets;
    sem_init(&tickets, 0, 0);
    while (!truth_stopping)
        sem_wait(&tickets);
    return unused;
}

static void *idle_on_barrier(void *unused)
{
    static pthread_barrier_t rendezvous;
    pthread_barrier_init(&rendezvous, NULL, 2);
    pthread_barrier_wait(&rendezvous);
    return unused;
}

static void *idle_in_join(void *unused)
{
    pthread_join(truth_thread("idle", idle_on_condvar, NULL), NULL);
    return unused;
}

int main(int argc, char **argv)
{
    const struct scene *scene = scenes, *end = scenes + sizeof scenes / sizeof *scenes;
    while (argc == 2 && scene < end && strcmp(scene->name, argv[1]) != 0)
        scene++;
    if (argc != 2 || scene == end)
        return 2;
    if (scene->one_cpu) {
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET(sched_getcpu(), &one);
        sched_setaffinity(0, sizeof one, &one);
    }
    mallopt(M_ARENA_MAX, 2);
    sink = fopen("/dev/null", "w");
    buckets = calloc(BUCKETS, sizeof *buckets);
    truth_thread("idle", idle_on_semaphore, NULL);
    truth_thread("idle", idle_on_barrier, NULL);
    truth_thread("idle", idle_in_join, NULL);
    for (int i = 0; i < MAX_THREADS && scene->steps[i]; i++)
        truth_thread("worker", repeat, (void *)&scene->steps[i]);
    truth_serve();
    _exit(0);
}
