/* Locks that a language's stacks tell of, where each thread sleeps on a word of its own. */
#include "unit.h"

#include "scripted.h"

static void test_a_queue_is_not_blamed_for_a_threads_only_sampled_lock(void **state)
{
    Script *script = *state;
    const char *lock = "lock.wait < record", *unlock = "lock.release < record";
    const char *take = "queue.wait < take", *signal = "queue.signal < take";
    Tally *busy = script_word(script, 0x1000, CONDVAR_CALL);
    script_wait(script, busy, 1, lock, 0, 100);
    script_hold(script, busy, 3, unlock, 0, 100);
    script_wait(script, busy, 1, NULL, 1000, 300);
    script_hold(script, busy, 3, signal, 1000, 300);
    capture_add_activity(
        busy, &(Activity){.state = HOLDER_RUNNABLE, .weight_ns = 300 * NS_PER_MS, .samples = 1});
    Tally *idle = script_word(script, 0x2000, CONDVAR_CALL);
    script_wait(script, idle, 2, take, 2000, 500);
    script_hold(script, idle, 3, signal, 2000, 500);

    const Lock *row = script_row(script_run(script)->locks, 0);
    assert_int_equal(row->holders->len, 1);
    assert_string_equal(script_site(row->holders, 0)->stack->frames[1].function, "record");
    assert_int_equal(row->holder_time->len, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRIPTED_TEST(test_a_queue_is_not_blamed_for_a_threads_only_sampled_lock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
