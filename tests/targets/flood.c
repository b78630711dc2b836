/* Far more futex calls than perf can copy stacks for. One thread takes the hot mutex often and
 * briefly, and now and then for long, from two functions with frames of one size. */
#include "truth.h"

#include <linux/futex.h>
#include <sys/syscall.h>

enum {
    BURST = 20,
    QUICK_PER_SLOW = 200
};

static pthread_mutex_t hot = PTHREAD_MUTEX_INITIALIZER;
static long long waited_ns, longest_ns; /* under the lock */
static volatile long quick_holds, slow_holds;

static NOINLINE void acquire(void)
{
    long long start_ns = truth_now_ns();
    pthread_mutex_lock(&hot);
    long long wait_ns = truth_now_ns() - start_ns;
    waited_ns += wait_ns;
    longest_ns = wait_ns > longest_ns ? wait_ns : longest_ns;
}

NOINLINE void quick(void)
{
    acquire();
    truth_spin_us(5);
    pthread_mutex_unlock(&hot);
    quick_holds++;
}

NOINLINE void slow(void)
{
    acquire();
    truth_sleep_us(100000);
    pthread_mutex_unlock(&hot);
    slow_holds++;
}

static void *mixer(void *unused)
{
    for (long round = 0; !truth_stopping; round++) {
        round % QUICK_PER_SLOW == 0 ? slow() : quick();
        truth_sleep_us(200);
    }
    return unused;
}

static void *victim(void *unused)
{
    while (!truth_stopping) {
        quick();
        truth_sleep_us(200);
    }
    return unused;
}

static void *chatter(void *unused)
{
    static int word;
    while (!truth_stopping) {
        for (int i = 0; i < BURST; i++)
            syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
        truth_sleep_us(1000);
    }
    return unused;
}

int main(void)
{
    pthread_t threads[] = {truth_thread("chatter", chatter, NULL),
                           truth_thread("victim", victim, NULL),
                           truth_thread("mixer", mixer, NULL)};
    truth_serve();
    for (unsigned i = 0; i < sizeof threads / sizeof *threads; i++)
        pthread_join(threads[i], NULL);
    printf("{\"address\": \"%p\", \"wait_ns\": %lld, \"longest_ns\": %lld}\n", (void *)&hot,
           waited_ns, longest_ns);
    return 0;
}
