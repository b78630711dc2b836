/* A language's lock may yield the CPU for a while before it sleeps, as CPython's do without a GIL.
 * A yield does not tell its lock. It counts for the one that the thread last slept for in the same
 * statement. */
#pragma once

#include "model/capture.h"
#include "symbols/symbols.h"

typedef struct Yields Yields;

Yields *yields_new(const Symbols *symbols, Capture *capture);
void yields_free(Yields *yields);

void yields_see_wait(Yields *yields, Resource word, const Span *wait);

/* Returns whether the yield was a part of a wait, and has been counted as that. */
gboolean yields_count(Yields *yields, const Span *yield, gint64 weight_ns);
