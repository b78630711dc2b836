#include "tools/sched/jitter.h"

#include "base/clock.h"

#include <sys/prctl.h>

#define SLEEP_NS NS_PER_MS
#define TOTAL_NS (100 * NS_PER_MS)

Jitter jitter_measure(void)
{
    Jitter jitter = {0};
    /* By default the kernel may add 50 us to a sleep on purpose. 0 restores that default. */
    prctl(PR_SET_TIMERSLACK, 1UL);
    for (gint64 end_ns = clock_now_ns() + TOTAL_NS; clock_now_ns() < end_ns;) {
        gint64 due_ns = clock_now_ns() + SLEEP_NS;
        struct timespec due = {due_ns / NS_PER_S, due_ns % NS_PER_S};
        if (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL) != 0)
            break;
        gint64 late_ns = clock_now_ns() - due_ns;
        jitter.sleeps++;
        jitter.late_ns += late_ns;
        jitter.max_late_ns = MAX(jitter.max_late_ns, late_ns);
    }
    prctl(PR_SET_TIMERSLACK, 0UL);
    return jitter;
}
