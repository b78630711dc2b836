#include "unit.h"

#include "base/lines.h"

/* Each line and a '|', or a '~' if it was cut; then the error, if any. */
static char *read_all(const char *text, gsize bytes)
{
    g_autoptr(Input) input = input_from_bytes("paste", text, bytes);
    g_autoptr(Lines) lines = lines_new(input, LINES_MAX_BYTES);
    g_autoptr(GError) error = NULL;
    GString *out = g_string_new(NULL);
    for (const char *line; (line = lines_next(lines, &error));)
        g_string_append_printf(out, "%s%c", line, lines_cut(lines) ? '~' : '|');
    g_string_append(out, error ? error->message : "");
    return g_string_free(out, FALSE);
}

static void pasted_text_reads_like_clean_text(G_GNUC_UNUSED void **state)
{
    const char *cases[][2] = {
        {"a\n\n  b\n", "a||b|"},
        {"a\r\n\r\n  b \t\r\n", "a||b|"},
        {"a\r\r\n\r\r\nb\r\r\n", "a||b|"},
        {"a\rb\r", "a|b|"},
        {"\xef\xbb\xbfx\n\xef\xbb\xbfy\n", "x|y|"},
        {"\033[01;32mx\033[0m\xc2\xa0y\n", "x y|"},
        {"x\xff\ny\033[", "x\xff|y~"},
        {"whole\nhal", "whole|hal~"},
        {"```text\n`a`\n> > b\n^Cc\n~~~\n{code:java}\n``` d e\n", "|a|b|c|||d e|"},
        {"`a\nb`", "a|b|"},
    };
    for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *result = read_all(cases[i][0], strlen(cases[i][0]));
        assert_string_equal(result, cases[i][1]);
    }
}

static void a_logs_prefix_goes_and_nothing_else(G_GNUC_UNUSED void **state)
{
    const char *prefixes[] = {
        "",
        "Mar 04 09:15:02 stage-3 dump-stacks[8140]: ",
        "Mar  4 09:15:02 stage-3 root: #011",
        "Mär 04 09:15:02.123456 DB1.example.org sh[1]: ",
        "2024-03-04T09:15:02+0100 stage-3 app@1.service[8140]: ",
        "2024-03-04T09:15:02.123456+01:00 stage-3 app: ",
        "Mon 2024-03-04 09:15:02 CET stage-3 app[8140]: ",
        "[ 1234.567890] stage-3 app[8140]: ",
        "1709540102.123456 stage-3 app[8140]: ",
        "Mar 04 09:15:02 ",
        "2024-03-04T09:15:02.123456789Z ",
        "2024-03-04T09:15:02.123456789Z stderr F ",
        "[2024-03-04T09:15:02.123Z] ",
        "[09:15:02] ",
        "web-1  | 2024-03-04T09:15:02.1Z ",
        "> [pod/web-0/app] ",
    };
    const char *texts[] = {
        "TID 8103:",
        "Backtrace stopped: corrupt stack",
        "shop[4100] lock 0xf41be0 contended 4 times, 10 avg us",
        "shop 4100 [001] 12.000001: syscalls:sys_exit_futex: 0x0",
        "shop 4100 12.000001: syscalls:sys_exit_futex: 0x0",
        "7001 09:15:02.000001 futex(0x1, FUTEX_WAKE, 1) = 0",
        "1709540102.123456 futex(0x1, FUTEX_WAKE, 1) = 0",
        "[pid 7001] 09:15:02 +++ exited with 0 +++",
        "0 -> 1 : 0 | |",
    };
    for (guint i = 0; i < G_N_ELEMENTS(prefixes); i++)
        for (guint j = 0; j < G_N_ELEMENTS(texts); j++) {
            g_autofree char *line = g_strconcat(prefixes[i], texts[j], "\n", NULL);
            g_autofree char *expected = g_strconcat(texts[j], "|", NULL);
            g_autofree char *result = read_all(line, strlen(line));
            assert_string_equal(result, expected);
        }
}

static void binary_input_is_refused(G_GNUC_UNUSED void **state)
{
    g_autofree char *result = read_all("a\nb\0c\n", 6);
    assert_true(g_str_has_prefix(result, "a|cannot read paste: line 2 holds a NUL byte"));
}

static void the_line_limit_is_exact(G_GNUC_UNUSED void **state)
{
    g_autofree char *text = g_strnfill(LINES_MAX_BYTES + 1, 'x');
    g_autofree char *fits = read_all(text, LINES_MAX_BYTES);
    assert_int_equal(strlen(fits), LINES_MAX_BYTES + 1);
    g_autofree char *over = read_all(text, LINES_MAX_BYTES + 1);
    assert_string_equal(over, "cannot read paste: line 1 is over the limit of 65536 bytes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pasted_text_reads_like_clean_text),
        cmocka_unit_test(a_logs_prefix_goes_and_nothing_else),
        cmocka_unit_test(binary_input_is_refused),
        cmocka_unit_test(the_line_limit_is_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
