#include "base/progress.h"

void progress_say(ProgressFunc progress, const char *format, ...)
{
    if (!progress)
        return;
    va_list args;
    va_start(args, format);
    g_autofree char *line = g_strdup_vprintf(format, args);
    va_end(args);
    progress(line);
}
