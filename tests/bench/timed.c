/* Usage: timed mutex|flock MICROSECONDS
 * One thread waits for a lock that another holds for that long, again and again, and sums the time
 * that its calls take. */
#include "../targets/truth.h"

#include <string.h>
#include <sys/file.h>

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static int by_file, fds[2];
static volatile int held, calling;
static long hold_us;
static long long wait_ns;

static void take(int side)
{
    (void)(by_file ? flock(fds[side], LOCK_EX) : pthread_mutex_lock(&gate));
}

static void give(int side)
{
    (void)(by_file ? flock(fds[side], LOCK_UN) : pthread_mutex_unlock(&gate));
}

static void *hold(void *unused)
{
    for (;;) {
        take(0);
        held = 1;
        while (!calling)
            continue;
        truth_spin_us(hold_us);
        held = 0;
        give(0);
        while (calling)
            continue;
    }
    return unused;
}

static void *want(void *unused)
{
    while (!truth_stopping) {
        while (!held)
            continue;
        calling = 1;
        long long start_ns = truth_now_ns();
        take(1);
        wait_ns += truth_now_ns() - start_ns;
        give(1);
        calling = 0;
    }
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    by_file = strcmp(argv[1], "flock") == 0;
    hold_us = strtol(argv[2], NULL, 10);
    for (int side = 0; side < 2; side++)
        fds[side] = open("/proc/self/exe", O_RDONLY);
    truth_thread("holder", hold, NULL);
    pthread_t waiter = truth_thread("waiter", want, NULL);
    truth_serve();
    pthread_join(waiter, NULL);
    printf("{\"wait_ns\": %lld}\n", wait_ns);
    return 0;
}
