/* A spinlock whose slow holder is many calls away from its release, and asleep, so that only a
 * watchpoint can tell that it has the lock. */
#include "truth.h"

enum {
    DEPTH = 200
};

static pthread_spinlock_t routes;

NOINLINE void find_route(void)
{
    pthread_spin_lock(&routes);
    pthread_spin_unlock(&routes);
    truth_sleep_us(1000);
}

NOINLINE void parse(int depth) /* NOLINT(misc-no-recursion) */
{
    if (depth)
        parse(depth - 1);
    else
        truth_sleep_us(40000);
    __asm__ volatile(""); /* no tail call */
}

NOINLINE void reload_routes(void)
{
    pthread_spin_lock(&routes);
    parse(DEPTH);
    pthread_spin_unlock(&routes);
    truth_sleep_us(3000);
}

static void *finder(void *unused)
{
    while (!truth_stopping)
        find_route();
    return unused;
}

static void *reloader(void *unused)
{
    while (!truth_stopping)
        reload_routes();
    return unused;
}

int main(void)
{
    pthread_spin_init(&routes, PTHREAD_PROCESS_PRIVATE);
    truth_thread("finder", finder, NULL);
    truth_thread("reloader", reloader, NULL);
    truth_serve();
    return 0;
}
