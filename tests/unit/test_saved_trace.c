#include "unit.h"

#include "collect/import/saved_trace.h"

#define US G_GINT64_CONSTANT(1000)
#define MS (1000 * US)

typedef struct {
    Symbols *symbols;
    Capture *capture;
    GError *error;
} Result;

static void clear_result(Result *result)
{
    symbols_free(result->symbols);
    capture_free(result->capture);
    g_clear_error(&result->error);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Result, clear_result)

static Result read_text(const char *text, int pid)
{
    Result result = {symbols_new(NULL, NULL), capture_new(), NULL};
    g_autoptr(Input) input = input_from_bytes("paste", text, strlen(text));
    saved_trace_read(input, pid, result.symbols, result.capture, &result.error);
    return result;
}

static char *load(const char *name)
{
    g_autofree char *path = g_build_filename(TESTS_DIR, "data", "rankings", name, NULL);
    char *text = NULL;
    assert_true(g_file_get_contents(path, &text, NULL, NULL));
    return text;
}

static Result read_file(const char *name, int pid)
{
    g_autofree char *text = load(name);
    Result result = read_text(text, pid);
    assert_null(result.error);
    return result;
}

static Tally *tally_at(const Result *result, guint64 address)
{
    return capture_tally(result->capture, resource_futex(result->capture->pid, address));
}

static void assert_lock(const Result *result, guint64 address, gint64 waits, gint64 wait_ns)
{
    assert_int_equal(tally_at(result, address)->counts.waits, waits);
    assert_int_equal(tally_at(result, address)->counts.wait_ns, wait_ns);
}

static gboolean notes(const Result *result, const char *part)
{
    for (guint i = 0; i < result->capture->notes->len; i++)
        if (strstr(result->capture->notes->pdata[i], part))
            return TRUE;
    return FALSE;
}

static Stack *stack_of(const Result *result, guint64 address, Side side, int tid)
{
    g_autoptr(GList) shares = g_hash_table_get_keys(tally_at(result, address)->shares[side]);
    StackId stack = STACK_NONE;
    for (const GList *share = shares; share; share = share->next)
        if (((Share *)share->data)->tid == tid)
            stack = ((Share *)share->data)->stack;
    return symbols_name(result->symbols, stack);
}

static void processes_are_never_merged(G_GNUC_UNUSED void **state)
{
    g_auto(Result) most = read_file("pasted-terminal-crlf.txt", 0);
    assert_int_equal(most.capture->pid, 3300);
    assert_string_equal(most.capture->command, "java");
    assert_lock(&most, 0x7f481c0b5800, 100, 30 * MS);
    assert_true(notes(&most, "pid 3355") && notes(&most, "-p PID"));
    assert_true(notes(&most, "skipped 7 probes") && notes(&most, "Skipped 2 lines"));
    g_auto(Result) chosen = read_file("pasted-terminal-crlf.txt", 3355);
    assert_lock(&chosen, 0x7f481c0b5800, 4, 200 * US);
    assert_int_equal(g_hash_table_size(chosen.capture->tallies), 1);

    g_autofree char *text = load("pasted-terminal-crlf.txt");
    g_auto(Result) absent = read_text(text, 77);
    assert_non_null(strstr(absent.error->message, "nothing on pid 77, only on pid 3300 (java)"));
    g_auto(Result) renumbered = read_file("bracketed-name.txt", 77);
    assert_int_equal(renumbered.capture->pid, 77);
    assert_lock(&renumbered, 0xf41be0, 2000, 40000 * MS);
}

static void futexctn_gives_stacks_and_maxima(G_GNUC_UNUSED void **state)
{
    g_auto(Result) result = read_file("futexctn-verbose.txt", 0);
    assert_lock(&result, 0x1000, 10, 800 * US);
    assert_int_equal(tally_at(&result, 0x1000)->counts.max_wait_ns, 210 * US);
    Stack *stack = stack_of(&result, 0x1000, SIDE_WAITERS, 6201);
    assert_int_equal(stack->depth_frames, 3);
    assert_string_equal(stack->frames[1].function, "store::Table::put");
    assert_string_equal(stack->frames[1].module, "store");
    assert_null(stack->frames[2].function);
    assert_true(notes(&result, "Skipped 1 line"));
}

static void perf_script_gives_stacks_and_blame(G_GNUC_UNUSED void **state)
{
    const guint64 lock = 0x55d0c0001040;
    g_auto(Result) result = read_file("perf-script.txt", 0);
    assert_int_equal(result.capture->pid, 8100);
    assert_string_equal(g_hash_table_lookup(result.capture->threads, GINT_TO_POINTER(8101)),
                        "Worker 2 [a]");
    assert_lock(&result, lock, 1, 5100 * US);
    assert_int_equal(tally_at(&result, lock)->counts.blamed_ns, 5 * MS);
    Stack *waiter = stack_of(&result, lock, SIDE_WAITERS, 8101);
    assert_int_equal(waiter->depth_frames, 6);
    assert_true(waiter->cut && g_str_has_suffix(waiter->frames[2].module, "libc.so.6"));
    assert_string_equal(waiter->frames[4].function, "store::Table::get");
    assert_string_equal(waiter->frames[4].module, "/srv/my store");
    Stack *holder = stack_of(&result, lock, SIDE_HOLDERS, 8102);
    assert_string_equal(holder->frames[1].function, "flush");
    assert_false(holder->cut);

    g_auto(Result) raw = read_file("perf-script.txt", 8200);
    assert_lock(&raw, lock, 1, MS);
    assert_int_equal(tally_at(&raw, lock)->counts.timeouts, 1);
}

static void a_loss_that_perf_reports_late_invents_no_wait(G_GNUC_UNUSED void **state)
{
    g_auto(Result) result = read_file("perf-script-lost.txt", 0);
    assert_lock(&result, 0x1000, 2, 3 * MS);
    assert_int_equal(result.capture->quality.lost_events, 40);
}

static void strace_on_a_terminal_through_midnight(G_GNUC_UNUSED void **state)
{
    g_auto(Result) result = read_file("strace-terminal.txt", 0);
    assert_lock(&result, 0x1000, 1, 6 * MS);
    assert_lock(&result, 0x2000, 2, 1500 * US);
    assert_lock(&result, 0x3000, 1, 700 * US);
    assert_int_equal(g_hash_table_size(result.capture->tallies), 3);
    assert_int_equal(tally_at(&result, 0x1000)->counts.blamed_ns, 5 * MS);
    assert_memory_equal(&result.capture->quality, &(Quality){.events = 10}, sizeof(Quality));
}

static void strace_keeps_a_forked_child_apart(G_GNUC_UNUSED void **state)
{
    g_auto(Result) result = read_file("strace-fork.txt", 0);
    assert_int_equal(result.capture->pid, 702);
    assert_lock(&result, 0x1000, 1, 5 * MS);
    assert_int_equal(result.capture->start_ns, UNKNOWN);
    assert_int_equal(result.capture->open_waits->len, 0);
    assert_true(notes(&result, "add -ttt") && notes(&result, "had not ended"));
}

static void strace_takes_every_kind_of_prefix(G_GNUC_UNUSED void **state)
{
    const char *prefixes[] = {"",
                              "12    ",
                              "[pid    12] ",
                              "12<my pool> 10:00:00 ",
                              "12 1700000000.000001 ",
                              "12      0.000123 ",
                              "     0.000123 ",
                              "12 10:00:00.000001 (+     0.000123) [ 202] [00007f0000086120] "};
    for (guint i = 0; i < G_N_ELEMENTS(prefixes); i++) {
        g_autofree char *text =
            g_strconcat(prefixes[i], "futex(0x1000, 0x80, 2, NULL) = 0 <0.002000>\n", NULL);
        g_auto(Result) result = read_text(text, 0);
        assert_lock(&result, 0x1000, 1, 2 * MS);
    }
}

static void a_file_cut_anywhere_claims_no_more_than_the_whole(G_GNUC_UNUSED void **state)
{
    const char *names[] = {"bracketed-name.txt", "futexctn.txt", "perf-script-per-thread.txt",
                           "perf-script.txt",    "strace.txt",   "strace-terminal.txt"};
    for (guint i = 0; i < G_N_ELEMENTS(names); i++) {
        g_auto(Result) whole = read_file(names[i], 0);
        g_autofree char *text = load(names[i]);
        for (gsize length = strlen(text) - 1; length > 0; length--) {
            text[length] = '\0';
            g_auto(Result) cut = read_text(text, 0);
            g_autoptr(GList) tallies = g_hash_table_get_values(cut.capture->tallies);
            for (const GList *next = tallies; next; next = next->next) {
                const Tally *tally = next->data;
                const Counts *all = &tally_at(&whole, tally->key.id)->counts;
                assert_true(tally->counts.wait_ns <= all->wait_ns && all->waits > 0);
            }
        }
    }
}

static void refusals_name_the_cause(G_GNUC_UNUSED void **state)
{
    const char *cases[][2] = {
        {"hello\n", "no futex record in 1 line; expected the output of SystemTap's futexes.stp"},
        {"1 futex(0x10, FUTEX_WAIT, 2, NULL) = 0\n", "run it with -f -T"},
        {"a 1 [000] 1.000000: raw_syscalls:sys_enter: NR 202 (10, 80, 2, 0, 0, 0)\n",
         "-e syscalls:sys_exit_futex"},
        {"a[1] lock 0x10 contended 1 times, 1 avg us\na[1] lock 10 contended 1 times, 1 avg ns\n",
         "line 1 is from SystemTap's futexes.stp, but line 2 from perf's"},
        {"a[1] lock 0x10 contended 999999999999 times, 999999999999 avg us\n", "damaged"},
    };
    for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(Result) result = read_text(cases[i][0], 0);
        assert_non_null(result.error);
        assert_non_null(strstr(result.error->message, cases[i][1]));
    }
}

static void too_many_processes_need_a_choice(G_GNUC_UNUSED void **state)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (int pid = 1; pid <= 5000; pid++)
        g_string_append_printf(text, "a[%d] lock 0x10 contended 1 times, %d avg us\n", pid, pid);
    g_auto(Result) all = read_text(text->str, 0);
    assert_non_null(strstr(all.error->message, "limit of 4096 processes; choose one with -p"));
    g_auto(Result) one = read_text(text->str, 4999);
    assert_lock(&one, 0x10, 1, 4999 * US);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(processes_are_never_merged),
        cmocka_unit_test(futexctn_gives_stacks_and_maxima),
        cmocka_unit_test(perf_script_gives_stacks_and_blame),
        cmocka_unit_test(a_loss_that_perf_reports_late_invents_no_wait),
        cmocka_unit_test(strace_on_a_terminal_through_midnight),
        cmocka_unit_test(strace_keeps_a_forked_child_apart),
        cmocka_unit_test(strace_takes_every_kind_of_prefix),
        cmocka_unit_test(a_file_cut_anywhere_claims_no_more_than_the_whole),
        cmocka_unit_test(refusals_name_the_cause),
        cmocka_unit_test(too_many_processes_need_a_choice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
