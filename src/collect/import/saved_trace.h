/* Reads another tool's ranking or trace, whose form it recognises by content. */
#pragma once

#include "base/input.h"
#include "model/capture.h"
#include "symbols/symbols.h"

/* Streams the input into the capture. Of several processes it takes `pid`, or with 0 the one that
 * waited most. Capture.pid may end up a thread's id, or 0, where the file
 * gives no more. Capture.threads holds the recorded names. */
gboolean saved_trace_read(Input *input, int pid, Symbols *symbols, Capture *capture,
                          GError **error);
