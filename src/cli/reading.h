/* What sched, syscalls and cpu share: a TARGET, -d, --format and -o, and the window they read. */
#pragma once

#include "cli/options.h"
#include "tools/window.h"

typedef enum {
    READING_TEXT,
    READING_JSON,
    READING_FOLDED,
} ReadingFormat;

/* Start from {0}. */
typedef struct {
    TargetOptions options;
    char *seconds, *format_name, *path;
    /* Set by reading_begin. */
    ReadingFormat format;
    Target *target;
    Window *window;
} Reading;

void reading_clear(Reading *reading);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Reading, reading_clear)

/* Entries for a subcommand's table of options. */
GOptionEntry reading_duration_option(Reading *reading);
GOptionEntry reading_format_option(Reading *reading, const char *description);
GOptionEntry reading_output_option(Reading *reading);

/* Checks --format and -o, and sets `format`. `last_format` is the last that the subcommand has. */
gboolean reading_check_output(Reading *reading, ReadingFormat last_format, GError **error);

/* Checks all the options and opens the target. */
gboolean reading_begin(Reading *reading, ReadingFormat last_format, GError **error);

/* Ends a launched command, and notes its exit status. */
void reading_finish(Reading *reading);

/* Writes where -o says, and returns the exit status. */
int reading_write(const Reading *reading, const GString *contents, GError **error);
