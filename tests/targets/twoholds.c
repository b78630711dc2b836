/* One thread computes under a lock, for 7 ms in one function and for 3 ms in another, while a
 * second thread waits. It knows how long that one waited during each. */
#include "truth.h"

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static _Atomic long long waiting_since_ns;
static _Atomic int holds, passes;
static long long caused_ns[2];

static inline __attribute__((always_inline)) void hold(int index, long us)
{
    pthread_mutex_lock(&ledger);
    holds++;
    while (!waiting_since_ns)
        truth_spin_us(10);
    truth_spin_us(us);
    caused_ns[index] += truth_now_ns() - waiting_since_ns;
    pthread_mutex_unlock(&ledger);
    while (passes < holds)
        truth_sleep_us(100);
}

NOINLINE void audit(void)
{
    hold(0, 7000);
}

NOINLINE void balance(void)
{
    hold(1, 3000);
}

static void *clerk(void *unused)
{
    for (;;) {
        audit();
        balance();
    }
    return unused;
}

static void *customer(void *unused)
{
    for (;; passes++) {
        while (passes == holds)
            truth_sleep_us(100);
        waiting_since_ns = truth_now_ns();
        pthread_mutex_lock(&ledger);
        waiting_since_ns = 0;
        pthread_mutex_unlock(&ledger);
    }
    return unused;
}

int main(void)
{
    truth_thread("clerk", clerk, NULL);
    truth_thread("customer", customer, NULL);
    truth_serve();
    printf("{\"audit\": %lld, \"balance\": %lld}\n", caused_ns[0], caused_ns[1]);
    return 0;
}
