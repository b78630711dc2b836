/* Many quick holders of one lock and one or two slow ones, which know how much waiting they cause.
 *
 *     culprits FORM RACERS FIRST_US SECOND_US
 *
 * FORM is mutex, pi, rwlock, tail (the slow holder's unlock is a tail call) or condwait (it lets go
 * through a condition wait). FIRST_US and SECOND_US are the slow holds. Most quick holders come by
 * every two milliseconds, which makes about a thousand waits a second. RACERS of them hand the lock
 * round as fast as one CPU can switch, which makes 50,000 to 100,000. */
#include "truth.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>

enum {
    QUICK_THREADS = 48,
    QUICK_PAUSE_US = 2000,
};

static pthread_mutex_t mutex;
static pthread_rwlock_t rwlock;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static int use_rwlock, use_tail, use_condwait;
static long racers, hold_us[2];

/* Waiting is integrated over each slow hold: every waiter notes when it began. */
static _Atomic long long waiting_since_ns[QUICK_THREADS];
static long long caused_ns[2];
static volatile long turns;

static void hold(int culprit)
{
    long long start_ns = truth_now_ns();
    truth_sleep_us(hold_us[culprit]);
    long long end_ns = truth_now_ns();
    for (int i = 0; i < QUICK_THREADS; i++) {
        long long since_ns = waiting_since_ns[i];
        if (since_ns && since_ns < end_ns)
            caused_ns[culprit] += end_ns - (since_ns > start_ns ? since_ns : start_ns);
    }
}

#define SLOW_HOLDER(name, culprit)                                                                 \
    NOINLINE void name(void)                                                                       \
    {                                                                                              \
        use_rwlock ? pthread_rwlock_wrlock(&rwlock) : pthread_mutex_lock(&mutex);                  \
        hold(culprit);                                                                             \
        use_rwlock ? pthread_rwlock_unlock(&rwlock) : pthread_mutex_unlock(&mutex);                \
        turns++;                                                                                   \
    }
SLOW_HOLDER(first, 0)
SLOW_HOLDER(second, 1)

NOINLINE void first_by_tail_call(void)
{
    pthread_mutex_lock(&mutex);
    hold(0);
    pthread_mutex_unlock(&mutex);
}

NOINLINE void first_by_condwait(void)
{
    pthread_mutex_lock(&mutex);
    hold(0);
    struct timespec past = {0, 1};
    pthread_cond_timedwait(&never, &mutex, &past);
    pthread_mutex_unlock(&mutex);
    turns++;
}

NOINLINE void quick(_Atomic long long *since_ns, int leads)
{
    *since_ns = truth_now_ns();
    use_rwlock ? pthread_rwlock_rdlock(&rwlock) : pthread_mutex_lock(&mutex);
    *since_ns = 0;
    if (leads) /* the other racers all queue up */
        sched_yield();
    use_rwlock ? pthread_rwlock_unlock(&rwlock) : pthread_mutex_unlock(&mutex);
    turns++;
}

static void *quick_loop(void *since_ns)
{
    int racing = (_Atomic long long *)since_ns - waiting_since_ns < racers;
    while (!truth_stopping) {
        quick(since_ns, since_ns == waiting_since_ns && racing);
        if (racing)
            sched_yield();
        else
            truth_sleep_us(QUICK_PAUSE_US);
    }
    return NULL;
}

static void *slow_loop(void *unused)
{
    while (!truth_stopping) {
        if (use_tail)
            first_by_tail_call();
        else if (use_condwait)
            first_by_condwait();
        else
            first();
        truth_sleep_us(hold_us[0] * (racers ? 3 : 1));
        if (hold_us[1]) {
            second();
            truth_sleep_us(hold_us[1] * (racers ? 3 : 1));
        }
    }
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    use_rwlock = strcmp(argv[1], "rwlock") == 0;
    use_tail = strcmp(argv[1], "tail") == 0;
    use_condwait = strcmp(argv[1], "condwait") == 0;
    racers = strtol(argv[2], NULL, 10);
    hold_us[0] = strtol(argv[3], NULL, 10);
    hold_us[1] = strtol(argv[4], NULL, 10);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    if (strcmp(argv[1], "pi") == 0)
        pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&mutex, &attributes);
    pthread_rwlock_init(&rwlock, NULL);

    /* Other work must not preempt a quick holder, and so make it a slow one. */
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1});

    pthread_t threads[QUICK_THREADS + 1];
    for (int i = 0; i < QUICK_THREADS; i++)
        threads[i] = truth_thread("quick", quick_loop, (void *)&waiting_since_ns[i]);
    threads[QUICK_THREADS] = truth_thread("slow", slow_loop, NULL);
    truth_serve();
    for (int i = 0; i <= QUICK_THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("{\"address\": \"%p\", \"first_ns\": %lld, \"second_ns\": %lld}\n",
           use_rwlock ? (void *)&rwlock : (void *)&mutex, caused_ns[0], caused_ns[1]);
    return 0;
}
