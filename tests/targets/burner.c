/* Burns CPU in known places. With no argument, one thread splits its time 70:30 between two
 * functions, and measures that. "spin" has two threads that spin on held locks, and
 * "kernel" has one thread that works in a syscall. */
#include "truth.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>

static volatile unsigned long sink;
static long long seventy_ns, thirty_ns;

#define BURN(rounds)                                                                               \
    for (long i = 0; i < (rounds); i++)                                                            \
    sink = sink * 3 + i

/* The same loop runs at different speeds at different alignments. */
#define ALIGNED __attribute__((aligned(64)))

ALIGNED NOINLINE void seventy(void)
{
    BURN(700000);
}

ALIGNED NOINLINE void thirty(void)
{
    BURN(300000);
}

static void *split(void *unused)
{
    while (!truth_stopping) {
        long long start_ns = truth_clock_ns(CLOCK_THREAD_CPUTIME_ID);
        seventy();
        long long middle_ns = truth_clock_ns(CLOCK_THREAD_CPUTIME_ID);
        thirty();
        seventy_ns += middle_ns - start_ns;
        thirty_ns += truth_clock_ns(CLOCK_THREAD_CPUTIME_ID) - middle_ns;
    }
    return unused;
}

static pthread_spinlock_t library_lock;
static atomic_bool own_lock = 1;

static void *library_user(void *unused)
{
    pthread_spin_lock(&library_lock);
    pthread_spin_unlock(&library_lock);
    return unused;
}

NOINLINE void acquire(void)
{
    while (atomic_load(&own_lock))
        __builtin_ia32_pause();
}

static void *own_user(void *unused)
{
    acquire();
    sink++;
    return unused;
}

static void *copier(void *unused)
{
    static char buffer[1 << 20];
    int fd = open("/dev/zero", O_RDONLY);
    while (!truth_stopping)
        if (read(fd, buffer, sizeof buffer) < 0)
            abort();
    return unused;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    pthread_t threads[2];
    int count = 0;
    pthread_spin_init(&library_lock, PTHREAD_PROCESS_PRIVATE);
    pthread_spin_lock(&library_lock);
    if (strcmp(mode, "spin") == 0) {
        threads[count++] = truth_thread("library", library_user, NULL);
        threads[count++] = truth_thread("own", own_user, NULL);
    } else {
        threads[count++] = truth_thread("worker", *mode ? copier : split, NULL);
    }
    truth_serve();
    pthread_spin_unlock(&library_lock);
    own_lock = 0;
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    printf("{\"seventy_ns\": %lld, \"thirty_ns\": %lld}\n", seventy_ns, thirty_ns);
    return 0;
}
