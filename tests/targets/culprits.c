/* Many quick holders of one lock and one or two slow ones, which know how much waiting they cause.
 *
 *     culprits FORM PAUSE_US FIRST_US SECOND_US
 *
 * FORM is mutex, pi, rwlock, tail (the slow holder's unlock is a tail call) or condwait (it lets go
 * through a condition wait). The quick holders pause for PAUSE_US between turns; with 0 they hand
 * the lock round as fast as one CPU can switch. FIRST_US and SECOND_US are the slow holds. */
#include "truth.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>

enum {
    QUICK_THREADS = 4,
    SLOW_PAUSE_US = 15000,
};

static pthread_mutex_t mutex;
static pthread_rwlock_t rwlock;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static int use_rwlock, use_tail, use_condwait;
static long pause_us, hold_us[2];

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

NOINLINE void quick(_Atomic long long *since_ns)
{
    *since_ns = truth_now_ns();
    use_rwlock ? pthread_rwlock_rdlock(&rwlock) : pthread_mutex_lock(&mutex);
    *since_ns = 0;
    if (!pause_us)
        sched_yield();
    use_rwlock ? pthread_rwlock_unlock(&rwlock) : pthread_mutex_unlock(&mutex);
    turns++;
}

static void *quick_loop(void *since_ns)
{
    while (!truth_stopping) {
        quick(since_ns);
        if (pause_us)
            truth_sleep_us(pause_us);
        else
            sched_yield();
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
        truth_sleep_us(SLOW_PAUSE_US);
        if (hold_us[1]) {
            second();
            truth_sleep_us(SLOW_PAUSE_US);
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
    pause_us = atol(argv[2]);
    hold_us[0] = atol(argv[3]);
    hold_us[1] = atol(argv[4]);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    if (strcmp(argv[1], "pi") == 0)
        pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&mutex, &attributes);
    pthread_rwlock_init(&rwlock, NULL);
    if (!pause_us) {
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET(sched_getcpu(), &one);
        sched_setaffinity(0, sizeof one, &one);
    }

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
