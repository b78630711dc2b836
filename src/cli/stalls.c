/* `whylock stalls`: the cycles in which the CPU waited for one of its own resources. */
#include "base/clock.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/series.h"
#include "os/perf_ring.h"
#include "tools/stalls/view.h"

#include <wordexp.h>

typedef struct {
    TargetOptions target;
    char *cpu, *command, *format;
    char **events, **operands;
} Arguments;

static void clear_arguments(Arguments *arguments)
{
    options_clear_target(&arguments->target);
    g_free(arguments->cpu);
    g_free(arguments->command);
    g_free(arguments->format);
    g_strfreev(arguments->events);
    g_strfreev(arguments->operands);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Arguments, clear_arguments)

static char **split_command(const char *command, GError **error)
{
    wordexp_t words = {0};
    int result = wordexp(command, &words, WRDE_NOCMD);
    char **argv = result == 0 && words.we_wordc > 0 ? g_strdupv(words.we_wordv) : NULL;
    if (result == 0 || result == WRDE_NOSPACE)
        wordfree(&words);
    if (result == WRDE_BADCHAR || result == WRDE_CMDSUB)
        error_set(error, ERROR_USAGE,
                  "-c runs no shell, which '%s' needs; quote its special characters, or use "
                  "-- sh -c 'COMMAND'",
                  command);
    else if (!argv)
        error_set(error, ERROR_USAGE, "-c: '%s' is empty, or has a quote that is not closed",
                  command);
    return argv;
}

static gboolean parse(int argc, char **argv, Arguments *arguments, Series *series, GError **error)
{
    const GOptionEntry entries[] = {
        {"cpu", 'C', 0, G_OPTION_ARG_FILENAME, &arguments->cpu, "Count on this CPU only", "CPU"},
        {"command", 'c', 0, G_OPTION_ARG_FILENAME, &arguments->command,
         "Run and count COMMAND, without a shell", "COMMAND"},
        {"event", 'e', 0, G_OPTION_ARG_FILENAME_ARRAY, &arguments->events,
         "Count this libpfm4 event in that column", "COLUMN=EVENT"},
        {"format", 0, 0, G_OPTION_ARG_FILENAME, &arguments->format, "text or json", "FORMAT"},
        {0},
    };
    const Usage usage = {
        .arguments = "[-C CPU | -c 'COMMAND' | TARGET] [INTERVAL [DURATION]]",
        .summary =
            "Counts the cycles in which the CPU is stalled, by cause, with hardware counters.\n"
            "By default: all CPUs, every second, until Ctrl-C. Both times are in seconds.",
        .examples = "  whylock stalls                      all CPUs, every second\n"
                    "  whylock stalls -p 4121 0.5 10       one process, twice a second for 10 s\n"
                    "  whylock stalls -c 'cksum /boot/*'   a command, until it exits\n",
        .entries = entries,
        .target = &arguments->target,
        .operands = &arguments->operands,
    };
    if (!options_parse(&usage, argc, argv, error))
        return FALSE;
    if (!!arguments->cpu + !!arguments->command + options_name_target(&arguments->target) > 1)
        return error_set(error, ERROR_USAGE,
                         "give only one of -C, -c, -p, --match, --container and -- COMMAND");
    if (arguments->command &&
        !(arguments->target.command = split_command(arguments->command, error)))
        return FALSE;
    char **operands = arguments->operands;
    if (g_strv_length(operands) > 2)
        return error_set(error, ERROR_USAGE, "unexpected argument '%s'", operands[2]);
    return options_seconds("INTERVAL", operands[0], &series->interval_ns, error) &&
           options_seconds("DURATION", operands[0] ? operands[1] : NULL, &series->duration_ns,
                           error);
}

static GArray *choose_cpus(const char *text, GError **error)
{
    g_autoptr(GArray) cpus = perf_ring_cpus();
    int wanted;
    if (!text)
        return g_steal_pointer(&cpus);
    if (!options_number("-C", text, 0, g_array_index(cpus, int, cpus->len - 1), &wanted, error))
        return NULL;
    for (guint i = 0; i < cpus->len; i++)
        if (g_array_index(cpus, int, i) == wanted)
            return g_array_append_val(g_array_set_size(g_steal_pointer(&cpus), 0), wanted);
    error_set(error, ERROR_USAGE, "-C: CPU %d is offline", wanted);
    return NULL;
}

static char *describe_scope(Target *target, const char *cpu)
{
    if (target)
        return g_strdup_printf("%s (pid %d)", target_command(target), target_pid(target));
    return cpu ? g_strconcat("CPU ", cpu, NULL) : g_strdup("all CPUs");
}

static void append_header(G_GNUC_UNUSED gpointer stalls, GString *out)
{
    stalls_view_header(out);
}

static json_t *take_row(gpointer stalls, gint64 duration_ns, GString *out)
{
    StallRow row = stalls_next(stalls);
    stalls_view_row(&row, out);
    return stalls_view_json_row(&row, duration_ns);
}

int command_stalls(int argc, char **argv, GError **error)
{
    g_auto(Arguments) arguments = {0};
    Series series = {.interval_ns = NS_PER_S, .header = append_header, .row = take_row};
    StallEvents events;
    gboolean json = FALSE;
    g_autoptr(GArray) cpus = NULL;
    if (!parse(argc, argv, &arguments, &series, error) ||
        !series_choose_format(arguments.format, &json, error) ||
        !(cpus = choose_cpus(arguments.cpu, error)) ||
        !stall_events_choose(arguments.events, &events, error))
        return STATUS_FAILED;

    g_autoptr(Target) target = NULL;
    if (options_name_target(&arguments.target) &&
        !(target = options_open_target(&arguments.target, TRUE, error)))
        return STATUS_FAILED;
    g_autoptr(Stalls) stalls = stalls_open(&events, target, cpus, error);
    if (!stalls || (target && !target_release(target, error)))
        return STATUS_FAILED;

    g_autofree char *scope = describe_scope(target, arguments.cpu);
    g_autoptr(GString) preface = g_string_new(NULL);
    stalls_view_preface(&events, scope, stalls_user_only(stalls), preface);
    series.preface = preface->str;
    series.target = target;
    series.data = stalls;
    if (json)
        series.document = stalls_view_json_preface(&events, scope, stalls_user_only(stalls));
    if (!series_run(&series, error))
        return STATUS_FAILED;
    int status = target && target_exited(target) ? target_finish(target) : 0;
    if (status > 0)
        output_warn("%s exited with status %d", target_command(target), status);
    return STATUS_DONE;
}
