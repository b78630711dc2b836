#include "vitals/jitter.h"

#include "base/clock.h"

#include <sys/prctl.h>

#define SLEEPS 200

gboolean jitter_measure(Jitter *jitter)
{
    if (jitter->sleeps >= SLEEPS)
        return FALSE;
    /* By default the kernel may add 50 us to a sleep on purpose. 0 restores that default. */
    prctl(PR_SET_TIMERSLACK, 1UL);
    gint64 due_ns = clock_now_ns() + NS_PER_MS;
    struct timespec due = {due_ns / NS_PER_S, due_ns % NS_PER_S};
    if (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL) == 0) {
        gint64 late_ns = clock_now_ns() - due_ns;
        jitter->sleeps++;
        jitter->late_ns += late_ns;
        jitter->max_late_ns = MAX(jitter->max_late_ns, late_ns);
    }
    prctl(PR_SET_TIMERSLACK, 0UL);
    return TRUE;
}
