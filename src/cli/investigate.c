/* `whylock` with no subcommand. */
#include "base/clock.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/overwrite.h"
#include "cli/pipeline.h"

#define MAX_FRAMES 1000
#define MAX_HITS 10000
#define MAX_BUFFER_KIB (1 << 20)

static const char *const tracers[] = {"auto", "sched", "bpf", "perf", "stap", "proc", NULL};
static const char *const watchers[] = {"gdb", "perf", "gdbserver", "none", NULL};
static const char *const sides[] = {
    [SIDE_WAITERS] = "waiters", [SIDE_HOLDERS] = "holders", "inside", NULL};

static const char summary[] =
    "Finds the locks that a running process waits for, who holds them, and why.\n"
    "TARGET is -p PID, --match TEXT, --container NAME, or -- COMMAND [ARG...].\n"
    "\n"
    "Subcommands, each with its own --help:\n"
    "  report    Render a saved report          top       Watch the hottest locks live\n"
    "  diff      Compare two saved reports      stacks    Count what all threads are in\n"
    "  sched     Switches and scheduling delay  syscalls  Time in each syscall\n"
    "  cpu       Hottest functions              stalls    CPU pipeline stalls\n"
    "  system    The machine, a line a second   doctor    What works here, and what to fix";

static const char examples[] = "  sudo whylock -p 4121\n"
                               "  sudo whylock --match mariadbd -d 30 -o before.json\n"
                               "  whylock -d 5 -- ./server --threads 8\n"
                               "  sudo whylock -f futexes.out -m 10 -s 20";

typedef struct {
    TargetOptions target;
    char *duration, *locks, *frames, *file, *tracer, *watcher, *format, *side, *output;
    char *max_pause, *hits, *buffer;
    gboolean idle, verbose, args, rwatch;
} Flags;

static void clear_flags(Flags *flags)
{
    options_clear_target(&flags->target);
    char *texts[] = {flags->duration, flags->locks,     flags->frames, flags->file,
                     flags->tracer,   flags->watcher,   flags->format, flags->side,
                     flags->output,   flags->max_pause, flags->hits,   flags->buffer};
    for (guint i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Flags, clear_flags)

static gboolean parse_flags(Flags *flags, int argc, char **argv, GError **error)
{
    const GOptionArg text = G_OPTION_ARG_FILENAME, none = G_OPTION_ARG_NONE;
    const GOptionEntry entries[] = {
        {"duration", 'd', 0, text, &flags->duration,
         "Trace for this long (10; a command: until it exits)", "SECONDS"},
        {"locks", 'm', 0, text, &flags->locks, "Watch and print this many locks (10)", "LOCKS"},
        {"frames", 's', 0, text, &flags->frames, "Keep this many frames of each stack (20)",
         "FRAMES"},
        {"file", 'f', 0, text, &flags->file, "Read another tool's ranking or trace; - is stdin",
         "FILE"},
        {"idle", 0, 0, none, &flags->idle, "List the waits of idle threads too", NULL},
        {"verbose", 0, 0, none, &flags->verbose, "Print the detail of small locks too", NULL},
        {"tracer", 0, 0, text, &flags->tracer, "auto, sched, bpf, perf, stap or proc", "NAME"},
        {"buffer", 0, 0, text, &flags->buffer, "Size of the tracer's kernel buffer", "KIB"},
        {"watch", 0, 0, text, &flags->watcher, "gdb, perf, gdbserver (pauses threads) or none",
         "NAME"},
        {"rwatch", 0, 0, none, &flags->rwatch,
         "Use gdb's read watchpoint, not its access watchpoint", NULL},
        {"args", 0, 0, none, &flags->args, "Show argument values, which may hold secrets", NULL},
        {"hits", 0, 0, text, &flags->hits, "Backtraces to take per watched lock", "COUNT"},
        {"max-pause", 0, 0, text, &flags->max_pause,
         "End --watch gdbserver after a longer pause than this", "MS"},
        {"format", 0, 0, text, &flags->format, "text, json, html, pprof, folded or perfetto",
         "NAME"},
        {"side", 0, 0, text, &flags->side, "waiters, holders or inside, for pprof and folded",
         "SIDE"},
        {"output", 'o', 0, text, &flags->output, "Write here; the extension picks the format",
         "FILE"},
        G_OPTION_ENTRY_NULL,
    };
    Usage usage = {.arguments = "TARGET",
                   .summary = summary,
                   .examples = examples,
                   .entries = entries,
                   .target = &flags->target};
    return options_parse(&usage, argc, argv, error);
}

static gboolean check_combination(const Flags *flags, const char *watcher, GError **error)
{
    if (flags->file && (flags->target.command || flags->tracer || flags->duration || flags->buffer))
        return error_set(error, ERROR_USAGE,
                         "-f takes the place of tracing: it does not go with -d, --tracer, "
                         "--buffer or a command");
    if ((flags->rwatch || flags->args) && !g_str_has_prefix(watcher, "gdb"))
        return error_set(error, ERROR_USAGE, "--rwatch and --args need --watch gdb");
    return TRUE;
}

static gboolean parse_pause(const char *text, gint64 *pause_ns, GError **error)
{
    if (!options_seconds("--max-pause", text, pause_ns, NULL))
        return error_set(error, ERROR_USAGE, "--max-pause takes milliseconds, such as 20, not '%s'",
                         text);
    *pause_ns /= 1000;
    return TRUE;
}

static gboolean make_plan(const Flags *flags, Plan *plan, RenderOptions *render, GError **error)
{
    int locks = 10, frames = 20, hits = 0, buffer_kib = 0, tracer = 0, watcher = 0, side = 0;
    gint64 duration_ns = flags->target.command ? UNKNOWN : 10 * NS_PER_S, max_pause_ns = 0;
    if (!options_seconds("-d", flags->duration, &duration_ns, error) ||
        !options_number("-m", flags->locks, 1, REPORT_MAX_LOCKS, &locks, error) ||
        !options_number("-s", flags->frames, 1, MAX_FRAMES, &frames, error) ||
        !options_number("--hits", flags->hits, 1, MAX_HITS, &hits, error) ||
        !options_number("--buffer", flags->buffer, 4, MAX_BUFFER_KIB, &buffer_kib, error) ||
        !parse_pause(flags->max_pause, &max_pause_ns, error) ||
        !options_choice("--tracer", flags->tracer, tracers, &tracer, error) ||
        !options_choice("--watch", flags->watcher, watchers, &watcher, error) ||
        !options_choice("--side", flags->side, sides, &side, error) ||
        !check_combination(flags, watchers[watcher], error))
        return FALSE;
    *plan = (Plan){
        .target = &flags->target,
        .report_to_stdout = output_is_stdout(flags->output),
        .file = flags->file,
        .tracer = tracers[tracer],
        .duration_ns = duration_ns,
        .buffer_bytes = (gsize)buffer_kib * 1024,
        .watcher = watcher_named(watchers[watcher]),
        .locks = locks,
        .watch = {.hits_per_lock = hits,
                  .reads_only = flags->rwatch,
                  .args = flags->args,
                  .max_pause_ns = max_pause_ns},
        .depth_frames = frames,
    };
    *render = (RenderOptions){.locks = locks,
                              .depth_frames = frames,
                              .idle = flags->idle,
                              .side = MIN(side, SIDE_HOLDERS),
                              .inside = side == SIDE_COUNT,
                              .verbose = flags->verbose};
    output_fit(flags->output, render);
    return TRUE;
}

int command_investigate(int argc, char **argv, GError **error)
{
    g_auto(Flags) flags = {0};
    Plan plan;
    RenderOptions render;
    if (!parse_flags(&flags, argc, argv, error) || !make_plan(&flags, &plan, &render, error))
        return STATUS_USAGE;
    const Format *format = format_choose(flags.format, flags.output, error);
    if (!format || !overwrite_check(flags.output, (char *[]){flags.file, NULL}, error) ||
        !output_check(flags.output, error) || !output_check_format(flags.output, format, error))
        return STATUS_FAILED;
    const char *warning = watcher_warning(plan.watcher);
    if (warning)
        output_warn("%s", warning);
    g_autoptr(Report) report = pipeline_run(&plan, error);
    if (!report)
        return STATUS_FAILED;
    g_autoptr(GString) out = g_string_new(NULL);
    format->render(report, &render, out);
    return output_write(flags.output, out, error) ? STATUS_DONE : STATUS_FAILED;
}
