/* For each line on stdin: two threads on one CPU hand a futex back and forth, and the CPU time per
 * wait and wake is printed, in nanoseconds. With the argument "idle" it times an empty syscall
 * instead. */
#include "../targets/truth.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>

enum {
    ROUND_NS = 100000000
};

static struct {
    int word;
} __attribute__((aligned(64))) turns[2];
static long waits;

/* The value 2 is a contended mutex's, so that tracers treat it as one. */
static void take_turn(int side)
{
    while (__atomic_load_n(&turns[side].word, __ATOMIC_ACQUIRE) == 2)
        syscall(SYS_futex, &turns[side].word, FUTEX_WAIT_PRIVATE, 2, NULL);
    turns[side].word = 2;
}

static void give_turn(int side)
{
    waits++;
    __atomic_store_n(&turns[side].word, 0, __ATOMIC_RELEASE);
    syscall(SYS_futex, &turns[side].word, FUTEX_WAKE_PRIVATE, 1);
}

static void *partner(void *unused)
{
    for (;;) {
        take_turn(1);
        give_turn(0);
    }
    return unused;
}

static void hand_off(void)
{
    give_turn(1);
    take_turn(0);
}

static void call_nothing(void)
{
    waits++;
    syscall(SYS_getppid);
}

int main(int argc, char **argv)
{
    (void)argv;
    cpu_set_t first;
    CPU_ZERO(&first);
    CPU_SET(0, &first);
    sched_setaffinity(0, sizeof first, &first);
    /* Without preemption on wake-up, every wake is followed by a wait. */
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    turns[0].word = turns[1].word = 2;
    truth_thread("partner", partner, NULL);
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    for (char line[16]; fgets(line, sizeof line, stdin);) {
        long long cpu_ns = truth_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
        waits = 0;
        for (long long end_ns = truth_now_ns() + ROUND_NS; truth_now_ns() < end_ns;)
            for (int i = 0; i < 500; i++)
                (argc > 1 ? call_nothing : hand_off)();
        printf("%.1f\n", (double)(truth_clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns) / waits);
    }
    return 0;
}
