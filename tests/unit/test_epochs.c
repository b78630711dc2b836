/* A scripted trace that is cut in epochs, and the stall that the analysis finds in it. */
#include "model/epochs.h"
#include "render/json.h"
#include "scripted.h"
#include "store/capture_file.h"
#include "unit.h"

#define WORD 0x1000
#define WAITER "libc:__lll_lock_wait < lookup < reader"

static Tally *ledger(Script *script)
{
    return script_word(script, WORD, MUTEX_CALL);
}

static void holder_was_in(Script *script, int tid, const char *stack, gint64 at_ms)
{
    Activity activity = {.state = HOLDER_RUNNING,
                         .syscall = -1,
                         .stack = script_id(script, stack),
                         .weight_ns = 10 * NS_PER_MS,
                         .samples = 1,
                         .tid = tid,
                         .at_ns = SCRIPT_START_NS + at_ms * NS_PER_MS};
    capture_add_activity(ledger(script), &activity);
}

/* In second N, from 0, thread 10 + N waits N + 1 ms. */
static void trace_seconds(Script *script, Epochs *epochs, int seconds)
{
    for (gint64 second = 0; second < seconds; second++) {
        script_wait(script, ledger(script), 10 + (int)second, WAITER, second * 1000, second + 1);
        capture_name_thread(script->capture, 10 + (int)second, "reader");
        script->capture->time = (ThreadTime){NS_PER_S, 0, 2 * NS_PER_S};
        script->capture->end_ns = SCRIPT_START_NS + (second + 1) * NS_PER_S;
        epochs_cut(epochs);
    }
}

static void only_the_last_epochs_are_summed(void **state)
{
    Script *script = *state;
    script->capture->started_unix_ns = 0;
    g_autoptr(Epochs) epochs = epochs_new(script->capture, 3, FALSE);
    trace_seconds(script, epochs, 10);
    for (int twice = 0; twice < 2; twice++) {
        epochs_sum(epochs);
        const Report *report = script_run(script);
        const Lock *lock = script_row(report->locks, 0);
        assert_int_equal(report->duration_ns, 3 * NS_PER_S);
        assert_int_equal(report->started_unix_ns, 7 * NS_PER_S);
        assert_int_equal(report->time.asleep_ns, 6 * NS_PER_S);
        assert_int_equal(lock->waits, 3);
        assert_int_equal(lock->wait_ns, (8 + 9 + 10) * NS_PER_MS);
        assert_int_equal(g_array_index(lock->longest, LongWait, 0).start_ns, 2 * NS_PER_S);
        epochs_empty(epochs);
    }
}

static void the_older_epochs_can_be_had_back(void **state)
{
    Script *script = *state;
    g_autoptr(Epochs) epochs = epochs_new(script->capture, 3, TRUE);
    trace_seconds(script, epochs, 10);
    epochs_widen(epochs);
    epochs_sum(epochs);
    const Report *report = script_run(script);
    const Lock *lock = script_row(report->locks, 0);
    assert_int_equal(report->duration_ns, 10 * NS_PER_S);
    assert_int_equal(lock->wait_ns, 55 * NS_PER_MS);
    assert_int_equal(script_site(lock->waiters, 0)->threads->len, 10);
    assert_true(g_array_index(lock->timeline_ns, gint64, 0) > 0);
}

static void forgotten_threads_keep_their_weight(void **state)
{
    Script *script = *state;
    for (int tid = 10; tid < 20; tid++)
        script_wait(script, ledger(script), tid, WAITER, tid, 5);
    capture_name_thread(script->capture, 19, "reader");
    capture_merge_unnamed_threads(script->capture, script->capture->threads);
    const Site *site = script_site(script_row(script_run(script)->locks, 0)->waiters, 0);
    assert_int_equal(script->capture->share_count, 2);
    assert_int_equal(site->weight_ns, 50 * NS_PER_MS);
}

static void script_two_stalls(Script *script)
{
    script->capture->trigger.limit_ns = 200 * NS_PER_MS;
    script_wait(script, ledger(script), 11, WAITER, 100, 199);
    script_wait(script, ledger(script), 12, WAITER, 1010, 290);
    script_wait(script, ledger(script), 11, WAITER, 1000, 300);
    script_hold(script, ledger(script), 20, "libc:__lll_lock_wake < flush < janitor", 1000, 300);
    script_wait(script, ledger(script), 11, WAITER, 5000, 900);
    script_hold(script, ledger(script), 20, "libc:__lll_lock_wake < compact < janitor", 5000, 900);
    holder_was_in(script, 20, "sort < flush < janitor", 990);
    holder_was_in(script, 20, "archive < flush < janitor", 1100);
    holder_was_in(script, 12, "parse < reader", 1100);
    holder_was_in(script, 20, "merge < compact < janitor", 5100);
}

static void a_stall_is_the_first_long_wait_with_its_own_hold(void **state)
{
    Script *script = *state;
    script_two_stalls(script);
    const Lock *stall = script_run(script)->stall;
    const LongWait *wait = &g_array_index(stall->longest, LongWait, 0);
    assert_int_equal(wait->start_ns, NS_PER_S);
    assert_int_equal(wait->holder_tid, 20);
    assert_int_equal(stall->inside->len, 1);
    assert_string_equal(stall->finding.callee, "archive");

    script->capture->trigger.after_ns = SCRIPT_START_NS + 1300 * NS_PER_MS;
    assert_string_equal(script_run(script)->stall->finding.callee, "merge");
    script->capture->trigger.after_ns = SCRIPT_START_NS + 5900 * NS_PER_MS;
    assert_null(script_run(script)->stall);
}

static void a_saved_capture_gives_the_same_report(void **state)
{
    Script *script = *state;
    script_two_stalls(script);
    script_open_wait(script, 0x2000, CONDVAR_CALL, 30, "libc:pthread_cond_wait < idler", 0);
    g_autoptr(GString) live = g_string_new(NULL), later = g_string_new(NULL);
    jsonwriter_render(script_run(script), NULL, live);

    json_auto_t *document = capture_file_document(script->capture);
    g_autoptr(Capture) read = capture_file_read("", document, NULL);
    g_autoptr(Report) report = analysis_run(read);
    jsonwriter_render(report, NULL, later);
    assert_string_equal(live->str, later->str);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRIPTED_TEST(only_the_last_epochs_are_summed),
        SCRIPTED_TEST(the_older_epochs_can_be_had_back),
        SCRIPTED_TEST(forgotten_threads_keep_their_weight),
        SCRIPTED_TEST(a_stall_is_the_first_long_wait_with_its_own_hold),
        SCRIPTED_TEST(a_saved_capture_gives_the_same_report),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
