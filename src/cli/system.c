/* `whylock system`: a line on the whole machine each interval. */
#include "base/clock.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/series.h"
#include "tools/system/view.h"

typedef struct {
    MachineExtras extras;
    MachineReading last;
} Watch;

static void append_header(gpointer data, GString *out)
{
    system_view_header(((Watch *)data)->extras, out);
}

static json_t *take_row(gpointer data, gint64 duration_ns, GString *out)
{
    Watch *watch = data;
    g_autoptr(GDateTime) time = g_date_time_new_now_local();
    MachineReading now = machine_read("/", watch->extras);
    double values[MACHINE_FIGURES];
    machine_compare(&watch->last, &now, duration_ns, values);
    watch->last = now;
    system_view_row(watch->extras, time, values, out);
    return system_view_json_row(watch->extras, time, duration_ns, values);
}

static gboolean parse_operands(char **operands, Series *series, GError **error)
{
    int count = 0;
    if (g_strv_length(operands) > 2)
        return error_set(error, ERROR_USAGE, "unexpected argument '%s'", operands[2]);
    if (!options_seconds("INTERVAL", operands[0], &series->interval_ns, error) ||
        !options_number("COUNT", operands[0] ? operands[1] : NULL, 1, G_MAXINT, &count, error))
        return FALSE;
    series->duration_ns = MIN(count, G_MAXINT64 / series->interval_ns) * series->interval_ns;
    return TRUE;
}

int command_system(int argc, char **argv, GError **error)
{
    gboolean ipc = FALSE, locks = FALSE, inet = FALSE, local = FALSE, json = FALSE;
    g_autofree char *format = NULL;
    g_auto(GStrv) operands = NULL;
    const GOptionEntry entries[] = {
        {"ipc", 0, 0, G_OPTION_ARG_NONE, &ipc, "Add SysV queues, semaphores and segments", NULL},
        {"lock", 0, 0, G_OPTION_ARG_NONE, &locks, "Add file locks, held and waited for", NULL},
        {"socket", 0, 0, G_OPTION_ARG_NONE, &inet, "Add sockets, by protocol", NULL},
        {"unix", 0, 0, G_OPTION_ARG_NONE, &local, "Add Unix sockets, by type and state", NULL},
        {"format", 0, 0, G_OPTION_ARG_FILENAME, &format, "text or json", "FORMAT"},
        {0},
    };
    const Usage usage = {
        .arguments = "[INTERVAL [COUNT]]",
        .summary = "Shows the machine's CPU, memory, network, disks, processes, interrupts and\n"
                   "context switches: by default every second, until Ctrl-C.",
        .examples = "  whylock system                  every second\n"
                    "  whylock system 5 12             a minute, in twelve lines\n"
                    "  whylock system --lock --socket  with file locks and sockets\n",
        .entries = entries,
        .operands = &operands,
    };
    Watch watch;
    Series series = {.interval_ns = NS_PER_S,
                     .data = &watch,
                     .preface = system_view_preface,
                     .header = append_header,
                     .row = take_row};
    if (!options_parse(&usage, argc, argv, error) || !series_choose_format(format, &json, error) ||
        !parse_operands(operands, &series, error))
        return STATUS_FAILED;
    watch.extras =
        ipc * MACHINE_IPC | locks * MACHINE_LOCKS | inet * MACHINE_INET | local * MACHINE_UNIX;
    watch.last = machine_read("/", 0);
    if (json)
        series.document = json_pack("{s:i}", "format", 1);
    return series_run(&series, error) ? STATUS_DONE : STATUS_FAILED;
}
