#include "report/soundness.h"

#include "report/units.h"

static void describe(GString *out, gint64 faults, gint64 total, const char *what,
                     const char *advice)
{
    if (faults <= 0)
        return;
    g_string_append_printf(out, "%s: %s", what, units_count(faults).text);
    if (total >= faults) {
        double percent = 100.0 * (double)faults / (double)total;
        if (percent < 0.01)
            g_string_append(out, " (<0.01%)");
        else
            g_string_append_printf(out, " (%.2f%%)", percent);
    }
    g_string_append_printf(out, ". %s\n", advice);
}

static gint64 with_lost(gint64 kept, gint64 lost)
{
    gint64 sum;
    return kept < 0 || __builtin_add_overflow(kept, lost, &sum) ? -1 : sum;
}

void soundness_describe(const Quality *quality, GString *out)
{
    describe(out, quality->lost_events, with_lost(quality->events, quality->lost_events),
             "Lost events",
             "Totals are too low. Trace fewer threads or with a larger buffer; for locks, "
             "--tracer bpf counts in the kernel.");
    describe(out, quality->lost_stacks, with_lost(quality->stacks, quality->lost_stacks),
             "Lost stack samples",
             "Shares by stack are less exact. Give whylock more CPU time, or trace for longer.");
    describe(out, quality->unordered_timestamps, quality->events, "Unordered timestamps",
             "Some durations may be wrong. Record with a larger buffer and a monotonic clock.");
    describe(out, quality->state_bugs, quality->events, "State machine bugs",
             "Waits ended without beginning, or began twice, so events are missing. Record with a "
             "larger buffer.");
    describe(out, quality->switch_bugs, quality->switches, "Context switch bugs",
             "Tasks left a CPU that they were not seen to enter, so events are missing. Record "
             "all CPUs, with a larger buffer.");
}
