/* How a long step tells its caller what it is doing, without printing. */
#pragma once

#include <glib.h>

typedef void (*ProgressFunc)(const char *line);

/* Does nothing when progress is NULL. */
void progress_say(ProgressFunc progress, const char *format, ...) G_GNUC_PRINTF(2, 3);
