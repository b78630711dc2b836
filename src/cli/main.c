/* Picks the subcommand, and turns its error into a message and an exit status. */
#include "base/error.h"
#include "base/interrupt.h"
#include "cli/commands.h"
#include "cli/output.h"

#include <locale.h>
#include <stdio.h>

static const struct {
    const char *name;
    int (*run)(int argc, char **argv, GError **error);
} commands[] = {
    {"record", command_record},     {"report", command_report}, {"diff", command_diff},
    {"stacks", command_stacks},     {"top", command_top},       {"sched", command_sched},
    {"syscalls", command_syscalls}, {"cpu", command_cpu},       {"stalls", command_stalls},
    {"system", command_system},     {"doctor", command_doctor}, {"__guard", command_guard},
};

static int dispatch(int argc, char **argv, GError **error)
{
    for (guint i = 0; argc > 1 && i < G_N_ELEMENTS(commands); i++)
        if (g_str_equal(argv[1], commands[i].name)) {
            g_autofree char *name = g_strconcat("whylock ", argv[1], NULL);
            g_set_prgname(name);
            return commands[i].run(argc - 1, argv + 1, error);
        }
    g_set_prgname("whylock");
    return command_investigate(argc, argv, error);
}

int main(int argc, char **argv)
{
    /* The character set alone: figures and messages are the same in every locale. */
    setlocale(LC_CTYPE, "");
    if (argc == 2 && g_str_equal(argv[1], "--version")) {
        puts("whylock " WHYLOCK_VERSION);
        return STATUS_DONE;
    }
    interrupt_install();
    g_autoptr(GError) error = NULL;
    int status = dispatch(argc, argv, &error);
    if (!error)
        return status;
    if (!g_error_matches(error, WHYLOCK_ERROR, ERROR_USAGE)) {
        gboolean denied = g_error_matches(error, WHYLOCK_ERROR, ERROR_DENIED);
        output_warn("%s%s", error->message, denied ? "\nSee 'whylock doctor'." : "");
        return STATUS_FAILED;
    }
    output_warn("%s\nSee '%s --help'.", error->message, g_get_prgname());
    return STATUS_USAGE;
}
