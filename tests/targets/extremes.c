/* Usage: extremes DEPTH FRAME_BYTES [PROGRAM]
 * Four threads contend for one lock at the bottom of DEPTH frames of FRAME_BYTES each. With a
 * PROGRAM, it execs that after a hundred holds, while threads are waiting. */
#include "truth.h"

#include <alloca.h>

enum {
    THREADS = 4,
    HOLDS_BEFORE_EXEC = 100,
};

static pthread_mutex_t cellar = PTHREAD_MUTEX_INITIALIZER;
static long depth, frame_bytes, holds;
static char **next_program;

NOINLINE void bottom(void)
{
    pthread_mutex_lock(&cellar);
    truth_sleep_us(5000);
    if (++holds == HOLDS_BEFORE_EXEC && *next_program)
        execv(*next_program, next_program);
    pthread_mutex_unlock(&cellar);
    truth_sleep_us(500);
}

NOINLINE void descend(long left)
{
    volatile char *room = alloca(frame_bytes);
    room[0] = 1;
    if (left)
        descend(left - 1);
    else
        while (!truth_stopping)
            bottom();
    room[0] = 0;
}

static void *diver(void *unused)
{
    descend(depth - 1);
    return unused;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    depth = strtol(argv[1], NULL, 10);
    frame_bytes = strtol(argv[2], NULL, 10);
    next_program = argv + 3;
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        threads[i] = truth_thread("diver", diver, NULL);
    truth_serve();
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    puts("{}");
    return 0;
}
