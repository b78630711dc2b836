/* Reads another tool's ranking or trace, whose form it recognises by content. */
#pragma once

#include "model/recording.h"
#include "symbols/symbols.h"

#include <stdio.h>

/* Streams the input into the recording. Of several processes it takes `pid`, or with 0 the one that
 * waited most. `name` is for messages. Recording.pid may end up a thread's id, or 0, where the file
 * gives no more. Recording.threads holds the recorded names. */
gboolean savedtrace_read(FILE *input, const char *name, int pid, Symbols *symbols,
                         Recording *recording, GError **error);
