#include "base/error.h"
#include "collect/stap/messages.h"
#include "unit.h"

static void failures_get_their_remedy(G_GNUC_UNUSED void **state)
{
    const struct {
        const char *messages;
        ErrorCode code;
        const char *advice, *quote;
    } cases[] = {
        {"Checking \"/lib/modules/6.1.0-9/build/.config\" failed with error: No such file\n",
         ERROR_UNSUPPORTED, "install linux-headers-6.1.0-9 ", "build/.config"},
        {"Pass 3: translated\nstp_task_work.c:107:40: error: passing argument 2 of "
         "'kallsyms_task_work_cancel'\nPass 4: compilation failed.  [man error::pass4]\n",
         ERROR_UNSUPPORTED, "renamed task_work_cancel", "stp_task_work.c:107"},
        {"vsprintf.c:1: error: no\nPass 4: compilation failed.  [man error::pass4]\n",
         ERROR_UNSUPPORTED, "older than the kernel", "vsprintf.c:1"},
        {"/bin/sh: 1: gcc-12: not found\nPass 4: compilation failed.\n", ERROR_UNSUPPORTED,
         "the gcc that built", "gcc-12"},
        {"ERROR: Couldn't insert module 'x.ko': Operation not permitted\n", ERROR_DENIED, "sudo",
         "x.ko"},
        {"ERROR: Couldn't insert module 'x.ko': Required key not available\n", ERROR_DENIED,
         "signed", "x.ko"},
        {"ERROR: Couldn't insert module 'x.ko': Invalid module format\n", ERROR_UNSUPPORTED,
         "not those of the running kernel", "x.ko"},
        {"ERROR: probe overhead (9 cycles) exceeded threshold\n", ERROR_FAILED, "half of a CPU",
         "9 cycles"},
        {"Pass 1: parsed\nsomething new\n", ERROR_FAILED, "SystemTap failed\n", "something new"},
    };
    for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        assert_false(stapmessages_explain(cases[i].messages, "6.1.0-9", &error));
        if (error->code != (int)cases[i].code || !strstr(error->message, cases[i].advice) ||
            !strstr(error->message, cases[i].quote))
            fail_msg("%s", error->message);
    }
}

static void losses_are_read(G_GNUC_UNUSED void **state)
{
    const char *messages = "WARNING: Number of errors: 0, skipped probes: 12\n"
                           "WARNING: There were 345 transport failures. Try stap -s\n";
    assert_int_equal(stapmessages_skipped_probes(messages), 12);
    assert_int_equal(stapmessages_transport_failures(messages), 345);
    assert_int_equal(stapmessages_skipped_probes(""), 0);
}

static void progress_follows_the_passes(G_GNUC_UNUSED void **state)
{
    assert_null(strstr(stapmessages_stage("Pass 1: parsed\n"), "compiling"));
    assert_non_null(
        strstr(stapmessages_stage("Pass 1: parsed\nPass 3: translated\n"), "compiling"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(failures_get_their_remedy),
        cmocka_unit_test(losses_are_read),
        cmocka_unit_test(progress_follows_the_passes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
