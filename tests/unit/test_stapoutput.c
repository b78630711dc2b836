#include "collect/stap/output.h"
#include "unit.h"

#include <linux/futex.h>

#define PIECE " 1 2 3 4 5 6 7 8 9 a b c d e f ffffffffffffffff\n"
#define REGISTERS " 0 1 2 3 4 5 6 7ffc0000 8 9 a b c d e f 401000 "
#define SAMPLE "sample 7 1 5 1000 64 c8 3e8\n"
#define WHOLE_SAMPLE                                                                               \
    SAMPLE "stack 7 0" PIECE "stack 7 10" PIECE "thread 7 20 9" REGISTERS "janitor\n"

typedef struct {
    Capture *capture;
    StapOutput *output;
    Sample sample;
    Snapshot snapshot;
    guint64 last_word;
} Fixture;

static Resource plain_key(G_GNUC_UNUSED gpointer data, int pid, guint64 address)
{
    return resource_futex(pid, address);
}

static void keep_sample(gpointer data, Resource key, Sample *sample, const Snapshot *snapshot)
{
    Fixture *fixture = data;
    assert_int_equal(key.id, 0x1000);
    assert_non_null(snapshot->stack); /* NULL would mean the live stack, which has moved on */
    fixture->sample = *sample;
    fixture->snapshot = *snapshot;
    if (snapshot->stack_bytes)
        memcpy(&fixture->last_word, snapshot->stack + snapshot->stack_bytes - 8, 8);
}

static int set_up(void **state)
{
    Fixture *fixture = *state = g_new0(Fixture, 1);
    fixture->capture = capture_new();
    fixture->output =
        stapoutput_new(fixture->capture, &(StapHooks){plain_key, keep_sample, fixture});
    return 0;
}

static int tear_down(void **state)
{
    Fixture *fixture = *state;
    stapoutput_free(fixture->output);
    capture_free(fixture->capture);
    g_free(fixture);
    return 0;
}

static StapOutput *feed(void **state, const char *text)
{
    StapOutput *output = ((Fixture *)*state)->output;
    stapoutput_feed(output, text, strlen(text));
    return output;
}

static void tallies_add_up(void **state)
{
    feed(state, "tally 5 1000 0 2\ntally 5 1000 1 64\ntally 5 1000 2 50\ntally 5 1000 8 a\n"
                "tally 5 1000 0 3\ntally 5 1000 1 64\ntally 5 1000 2 20\ntally 5 1000 7 9\n"
                "tally 5 1000 8 fffffffffffffffd\ntally 5 1000 13 5\ntally 5 1000 9 11300000002\n"
                "tally 6 1000 0 1\n");
    Capture *capture = ((Fixture *)*state)->capture;
    const Tally *tally = capture_tally(capture, plain_key(NULL, 5, 0x1000));
    assert_int_equal(g_hash_table_size(capture->tallies), 2);
    assert_int_equal(tally->counts.waits, 5);
    assert_int_equal(tally->counts.wait_ns, 200);
    assert_int_equal(tally->counts.max_wait_ns, 0x50);
    assert_int_equal(tally->counts.blamed_ns, 9);
    assert_int_equal(tally->counts.handoff_ns, 7);
    assert_int_equal(tally->counts.histogram.counts[3], 5);
    assert_int_equal(tally->call.command, FUTEX_WAIT_BITSET);
    assert_true(tally->call.timed && !tally->call.shared);
    assert_int_equal(stapoutput_pack_call(&tally->call), 0x11300000002);
}

static void a_sample_arrives_in_pieces_of_any_size(void **state)
{
    Fixture *fixture = *state;
    const char *text = WHOLE_SAMPLE;
    for (gsize size = 1; size <= strlen(text); size++) {
        for (gsize at = 0; at < strlen(text); at += size)
            stapoutput_feed(fixture->output, text + at, MIN(size, strlen(text) - at));
        assert_int_equal(fixture->output->samples, size);
    }
    assert_int_equal(fixture->output->copy_ns, 9 * strlen(text));
    assert_int_equal(fixture->sample.side, SIDE_HOLDERS);
    assert_int_equal(fixture->sample.span.end_ns - fixture->sample.span.start_ns, 100);
    assert_int_equal(fixture->sample.weight_ns, 1000);
    assert_int_equal(fixture->snapshot.pid, 5);
    assert_int_equal(fixture->snapshot.registers[SNAPSHOT_RSP], 0x7ffc0000);
    assert_int_equal(fixture->snapshot.registers[SNAPSHOT_RIP], 0x401000);
    assert_int_equal(fixture->snapshot.stack_bytes, 256);
    assert_true(fixture->last_word == G_MAXUINT64);
}

static void samples_from_two_cpus_may_interleave(void **state)
{
    const StapOutput *output =
        feed(state, SAMPLE "sample 8 0 5 1000 1 2 3\n"
                           "stack 8 0" PIECE "stack 7 0" PIECE "thread 7 10 1" REGISTERS "a\n"
                           "stack 8 10" PIECE "thread 8 20 1" REGISTERS "b\n");
    assert_int_equal(output->samples, 2);
}

static void a_sample_with_any_line_lost_is_dropped(void **state)
{
    g_auto(GStrv) lines = g_strsplit(WHOLE_SAMPLE, "\n", -1);
    StapOutput *output = ((Fixture *)*state)->output;
    for (guint lost = 0; lost < 4; lost++) {
        for (guint i = 0; i < 4; i++)
            if (i != lost)
                stapoutput_line(output, lines[i]);
        assert_int_equal(output->samples, lost);
        assert_int_equal(feed(state, WHOLE_SAMPLE)->samples, lost + 1);
    }
}

static void names_are_unescaped(void **state)
{
    GHashTable *threads = ((Fixture *)*state)->capture->threads;
    feed(state, SAMPLE "thread 7 0 1" REGISTERS "a b\\n\\\\\\303\\251\n");
    assert_string_equal(g_hash_table_lookup(threads, GINT_TO_POINTER(7)), "a b\n\\\303\251");
}

static void only_a_whole_list_of_open_waits_counts(void **state)
{
    const StapOutput *output = feed(state, "open 7 5 1000 2 64\nsynced 1 c8 a 0 0 3 2\n");
    assert_int_equal(output->totals.serial, 0);
    feed(state, "open 7 5 1000 2 64\nopen 8 5 2000 2 65\nsynced 2 c8 a 1 2 3 2\n");
    assert_int_equal(output->open_waits->len, 2);
    assert_int_equal(g_array_index(output->open_waits, OpenWait, 1).start_ns, 101);
    assert_memory_equal(&output->totals, (&(StapTotals){2, 200, 10, 1, 2, 3}), sizeof(StapTotals));
}

static void bad_lines_are_counted_and_change_nothing(void **state)
{
    g_autofree char *endless = g_strnfill(100000, '1');
    feed(state, "tally 5 1000 0 ");
    feed(state, endless);
    const StapOutput *output =
        feed(state, "\nready ../x\ntally 5 1000 0\ntally 5 1000 0 1 1\ntally 5 1000 a 1\n"
                    "tally 5 1000 90 1\ntally 0 1000 0 1\ntally 5 1000 0 -1\n"
                    "sample 7 2 5 1000 1 2 3\nsample 7 0 5 1000 2 1 3\nready stap_1_2\n");
    assert_int_equal(output->bad_lines, 10);
    assert_int_equal(g_hash_table_size(((Fixture *)*state)->capture->tallies), 0);
    assert_string_equal(output->module, "stap_1_2");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(tallies_add_up),
        TEST(a_sample_arrives_in_pieces_of_any_size),
        TEST(samples_from_two_cpus_may_interleave),
        TEST(a_sample_with_any_line_lost_is_dropped),
        TEST(names_are_unescaped),
        TEST(only_a_whole_list_of_open_waits_counts),
        TEST(bad_lines_are_counted_and_change_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
