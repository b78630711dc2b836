#include "collect/watch/mi.h"
#include "unit.h"

static void reads_a_watchpoint_stop(G_GNUC_UNUSED void **state)
{
    g_autoptr(MiRecord) record = mi_parse(
        "*stopped,hw-awpt={number=\"2\",exp=\"*(int *) 0x4040\"},reason=\"access-"
        "watchpoint-trigger\",value={old=\"0\",new=\"1\"},frame={func=\"??\",args=[]}\r\n");
    assert_int_equal(record->kind, MI_EXEC);
    assert_string_equal(record->text, "stopped");
    assert_string_equal(mi_string(json_object_get(record->results, "hw-awpt"), "number"), "2");
    assert_null(mi_string(record->results, "frame"));
    assert_null(mi_string(json_object_get(record->results, "absent"), "number"));
}

static void reads_tokens_and_every_kind_of_list(G_GNUC_UNUSED void **state)
{
    g_autoptr(MiRecord) record = mi_parse("41^done,stack=[frame={level=\"0\"},frame={level=\"1\"}],"
                                          "names=[\"a\",\"b\"],script={\"bt\",\"c\"},none={}");
    assert_int_equal(record->token, 41);
    const json_t *stack = json_object_get(record->results, "stack");
    assert_string_equal(mi_string(json_array_get(stack, 1), "level"), "1");
    assert_int_equal(json_array_size(json_object_get(record->results, "names")), 2);
    assert_int_equal(json_array_size(json_object_get(record->results, "script")), 2);
}

static void text_in_a_string_is_never_structure(G_GNUC_UNUSED void **state)
{
    g_autoptr(MiRecord) record = mi_parse("^done,func=\"a\\\"},x=\\\"[\",y=\"\\\\\"");
    assert_string_equal(mi_string(record->results, "func"), "a\"},x=\"[");
    assert_string_equal(mi_string(record->results, "y"), "\\");
    assert_int_equal(json_object_size(record->results), 2);
}

static void undoes_escapes(G_GNUC_UNUSED void **state)
{
    g_autoptr(MiRecord) record = mi_parse("~\"caf\\303\\251\\t\\e\\3771\\n\"");
    assert_int_equal(record->kind, MI_CONSOLE);
    assert_string_equal(record->text, "café\t\033\3771\n");
}

static void refuses_what_is_no_record(G_GNUC_UNUSED void **state)
{
    const char *lines[] = {"",
                           "(gdb) ",
                           "12",
                           "^",
                           "~\"open",
                           "~\"x\\",
                           "^done,",
                           "^done,a",
                           "^done,a=",
                           "^done,a={",
                           "^done,\"\"",
                           "^done,a=[\"\"}",
                           "^done,a=\"\"x",
                           "warning: x"};
    for (guint i = 0; i < G_N_ELEMENTS(lines); i++)
        assert_null(mi_parse(lines[i]));
    g_autofree char *brackets = g_strnfill(1000000, '[');
    g_autofree char *deep = g_strconcat("^done,a=", brackets, NULL);
    assert_null(mi_parse(deep));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_a_watchpoint_stop),
        cmocka_unit_test(reads_tokens_and_every_kind_of_list),
        cmocka_unit_test(text_in_a_string_is_never_structure),
        cmocka_unit_test(undoes_escapes),
        cmocka_unit_test(refuses_what_is_no_record),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
