/* whylock sched: do the threads block, or are they kept from the CPU? */
#include "base/clock.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/reading.h"
#include "store/json_value.h"
#include "tools/sched/view.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define DEFAULT_THREADS 15
#define REFRESH_NS (2 * NS_PER_S)
#define CLEAR_SCREEN "\033[H\033[2J"

static int show_once(Reading *reading, int most_threads, GError **error)
{
    g_autoptr(Scheduling) scheduling = scheduling_measure(reading->window, error);
    if (!scheduling)
        return STATUS_FAILED;
    reading_finish(reading);
    g_autoptr(GString) out = g_string_new(NULL);
    if (reading->format == READING_JSON)
        jsonvalue_write(sched_view_json(reading->window, scheduling), out);
    else
        sched_view_text(reading->window, scheduling, most_threads, out);
    return reading_write(reading, out, error);
}

/* Cuts the end off a frame, where a terminal would scroll the conclusion away. */
static void fit_screen(GString *frame)
{
    struct winsize size;
    if (!isatty(STDOUT_FILENO) || g_strcmp0(g_getenv("TERM"), "dumb") == 0 ||
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row == 0 || size.ws_col == 0) {
        g_string_append_c(frame, '\n');
        return;
    }
    const char *line = frame->str;
    for (int rows = 0; *line; line = strchr(line, '\n') + 1) {
        rows += 1 + MAX((int)strcspn(line, "\n") - 1, 0) / size.ws_col;
        if (rows >= size.ws_row)
            break;
    }
    g_string_truncate(frame, line - frame->str);
    g_string_prepend(frame, CLEAR_SCREEN);
}

static void render_frame(const Reading *reading, const Scheduling *scheduling, int most_threads,
                         GString *frame)
{
    if (reading->format == READING_TEXT) {
        sched_view_text(reading->window, scheduling, most_threads, frame);
        fit_screen(frame);
        return;
    }
    json_auto_t *document = sched_view_json(reading->window, scheduling);
    g_autofree char *line = json_dumps(document, JSON_COMPACT | JSON_ENSURE_ASCII);
    g_string_append_printf(frame, "%s\n", line);
}

static int watch(Reading *reading, int most_threads, GError **error)
{
    Window *window = reading->window;
    gint64 left_ns = reading->seconds ? window->limit_ns : G_MAXINT64;
    window->progress = NULL;
    do {
        window->limit_ns = MIN(left_ns, REFRESH_NS);
        left_ns -= window->limit_ns;
        g_ptr_array_set_size(window->notes, 0);
        g_autoptr(Scheduling) scheduling = scheduling_measure(window, error);
        if (!scheduling)
            return STATUS_FAILED;
        g_autoptr(GString) frame = g_string_new(NULL);
        render_frame(reading, scheduling, most_threads, frame);
        if (!output_write(NULL, frame, error))
            return STATUS_FAILED;
    } while (left_ns > 0 && !window->exited && !interrupt_pending() && !ferror(stdout));
    return STATUS_DONE;
}

int command_sched(int argc, char **argv, GError **error)
{
    g_auto(Reading) reading = {0};
    g_autofree char *threads = NULL;
    gboolean live = FALSE;
    const GOptionEntry entries[] = {
        {"matching", 'm', G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_FILENAME, &reading.options.match, NULL,
         NULL},
        reading_duration_option(&reading),
        {"watch", 'w', 0, G_OPTION_ARG_NONE, &live, "Refresh every 2 s, until Ctrl-C or -d", NULL},
        {"threads", 'n', 0, G_OPTION_ARG_FILENAME, &threads, "How many threads the text shows (15)",
         "N"},
        reading_format_option(&reading, "text or json"),
        reading_output_option(&reading),
        G_OPTION_ENTRY_NULL,
    };
    const Usage usage = {
        .arguments = "TARGET [-d SECONDS] [-w]",
        .summary = "Tells whether a process's threads block, or compete for cores.\n"
                   "Here -m TEXT is short for --match TEXT.",
        .examples = "  whylock sched -p 4121 -d 5\n"
                    "  whylock sched -m mariadbd -w\n",
        .entries = entries,
        .target = &reading.options,
    };
    int most_threads = DEFAULT_THREADS;
    if (!options_parse(&usage, argc, argv, error) ||
        !options_number("-n", threads, 1, G_MAXINT, &most_threads, error))
        return STATUS_FAILED;
    if (live && !output_is_stdout(reading.path)) {
        error_set(error, ERROR_USAGE, "-w writes to stdout, and does not go with -o");
        return STATUS_FAILED;
    }
    if (!reading_begin(&reading, READING_JSON, error))
        return STATUS_FAILED;
    return live ? watch(&reading, most_threads, error) : show_once(&reading, most_threads, error);
}
