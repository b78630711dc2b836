/* The conclusions that sched, cpu and the main report draw from given figures. */
#include "unit.h"

#include "base/clock.h"
#include "base/intern.h"
#include "tools/cpu/hotspots.h"
#include "tools/sched/diagnosis.h"

/* Over one second. */
static SchedThread thread_with(int running_ms, int runnable_ms, int voluntary, int involuntary)
{
    return (SchedThread){.usage = {.alive_ns = NS_PER_S,
                                   .running_ns = running_ms * NS_PER_MS,
                                   .runnable_ns = runnable_ms * NS_PER_MS,
                                   .voluntary = voluntary,
                                   .involuntary = involuntary}};
}

static const char *cause_among_pollers(SchedThread busy, Throttling throttling)
{
    g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(SchedThread));
    SchedThread poller = thread_with(0, 0, 1, 0);
    g_array_append_val(threads, busy);
    for (int i = 0; i < 100; i++)
        g_array_append_val(threads, poller);
    Scheduling scheduling = {.threads = threads,
                             .process.running_ns = busy.usage.running_ns,
                             .runnable_ns = busy.usage.runnable_ns,
                             .throttling = throttling};
    diagnosis_conclude(&scheduling, NS_PER_S);
    return scheduling.cause;
}

static void the_busy_threads_decide_the_cause(void **state G_GNUC_UNUSED)
{
    const Throttling none = {0}, tight = {2, "/app", 0.5, 10, 9, NS_PER_S / 2};
    assert_string_equal(cause_among_pollers(thread_with(990, 5, 0, 3), none), "running");
    assert_string_equal(cause_among_pollers(thread_with(500, 500, 0, 200), none), "competition");
    assert_string_equal(cause_among_pollers(thread_with(100, 700, 300, 2), none), "competition");
    assert_string_equal(cause_among_pollers(thread_with(200, 10, 5000, 9), none), "blocking");
    assert_string_equal(cause_among_pollers(thread_with(0, 0, 0, 0), none), "asleep");
    assert_string_equal(cause_among_pollers(thread_with(500, 500, 0, 10), tight), "throttled");
    /* Its neighbours in the cgroup used the quota, and it did not want any. */
    assert_string_equal(cause_among_pollers(thread_with(0, 0, 0, 0), tight), "asleep");
}

/* Innermost first. "?" has no symbol, and a name after '+' is inlined. */
static void add_sample(GArray *samples, const char *functions, gint64 count, gboolean paused)
{
    CpuSample sample = {.stack = stack_new(), .count = count, .paused = paused};
    g_auto(GStrv) names = g_strsplit(functions, " ", -1);
    for (char **name = names; *name; name++)
        stack_append(
            sample.stack,
            &(Frame){.function = **name == '?' ? NULL : intern_text(*name + (**name == '+')),
                     .module = intern_text("/srv/shop"),
                     .offset = samples->len,
                     .inlined = **name == '+'});
    g_array_append_val(samples, sample);
}

static void assert_hotspot(const Hotspot *hotspot, const char *function, int self, int total,
                           const char *caller)
{
    assert_ptr_equal(hotspot->routine.function, intern_text(function));
    assert_int_equal(hotspot->self, self);
    assert_int_equal(hotspot->total, total);
    assert_int_equal(hotspot->callers->len > 0, caller != NULL);
    if (caller)
        assert_string_equal(g_array_index(hotspot->callers, Caller, 0).routine.function, caller);
}

static void recursion_and_nameless_code_count_once(void **state G_GNUC_UNUSED)
{
    g_autoptr(GArray) samples = bins_new_samples();
    add_sample(samples, "walk walk visit walk main", 10, FALSE);
    add_sample(samples, "walk main", 4, FALSE);
    add_sample(samples, "? ? main", 3, FALSE);
    add_sample(samples, "? main", 2, FALSE);
    add_sample(samples, "", 1, FALSE);
    add_sample(samples, "? visit", 2, FALSE);
    g_autoptr(GPtrArray) hotspots = hotspots_sum((CpuSample *)samples->data, samples->len);
    assert_int_equal(hotspots->len, 6);
    assert_hotspot(hotspots->pdata[0], "walk", 14, 14, "visit");
    assert_hotspot(hotspots->pdata[1], NULL, 5, 5, "main");
    assert_hotspot(hotspots->pdata[2], NULL, 2, 2, "visit");
    assert_hotspot(hotspots->pdata[3], NULL, 1, 1, NULL);
    assert_hotspot(hotspots->pdata[4], "main", 0, 19, NULL);
    assert_hotspot(hotspots->pdata[5], "visit", 0, 12, "walk");
}

static void spinning_goes_by_instruction_or_name(void **state G_GNUC_UNUSED)
{
    g_autoptr(GArray) samples = bins_new_samples();
    add_sample(samples, "+_mm_pause grab serve", 9, TRUE);
    add_sample(samples, "ut_delay flush", 5, FALSE);
    add_sample(samples, "render_spinner serve", 50, FALSE);
    add_sample(samples, "on_signal ut_delay flush", 50, FALSE);
    g_autoptr(GArray) spins = hotspots_spins((CpuSample *)samples->data, samples->len);
    assert_int_equal(spins->len, 2);
    assert_string_equal(g_array_index(spins, Spin, 0).routine.function, "grab");
    assert_string_equal(g_array_index(spins, Spin, 0).caller.function, "serve");
    assert_int_equal(g_array_index(spins, Spin, 1).samples, 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_busy_threads_decide_the_cause),
        cmocka_unit_test(recursion_and_nameless_code_count_once),
        cmocka_unit_test(spinning_goes_by_instruction_or_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
