#include "unit.h"

#include "base/lines.h"

/* Each line and a '|', or a '~' if it was cut; then the error, if any. */
static char *read_all(const char *text, gsize bytes)
{
    FILE *input = fmemopen((void *)text, bytes, "r");
    g_autoptr(Lines) lines = lines_new(input, "paste");
    g_autoptr(GError) error = NULL;
    GString *out = g_string_new(NULL);
    for (const char *line; (line = lines_next(lines, &error));)
        g_string_append_printf(out, "%s%c", line, lines_cut(lines) ? '~' : '|');
    g_string_append(out, error ? error->message : "");
    fclose(input);
    return g_string_free(out, FALSE);
}

static void pasted_text_reads_like_clean_text(G_GNUC_UNUSED void **state)
{
    const char *cases[][2] = {
        {"a\n\n  b\n", "a||  b|"},
        {"a\r\n\r\n  b \t\r\n", "a||  b|"},
        {"a\r\r\n\r\r\nb\r\r\n", "a||b|"},
        {"a\rb\r", "a|b|"},
        {"\xef\xbb\xbfx\n\xef\xbb\xbfy\n", "x|y|"},
        {"\033[01;32mx\033[0m\xc2\xa0y\n", "x y|"},
        {"x\xff\ny\033[", "x\xff|y~"},
        {"whole\nhal", "whole|hal~"},
    };
    for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *result = read_all(cases[i][0], strlen(cases[i][0]));
        assert_string_equal(result, cases[i][1]);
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
        cmocka_unit_test(binary_input_is_refused),
        cmocka_unit_test(the_line_limit_is_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
