/* The last few stretches of a trace that goes on without limit. What a tracer adds to its capture
 * is moved out at intervals, and the oldest part is dropped, so that memory stays flat. */
#pragma once

#include "model/capture.h"

typedef struct Epochs Epochs;

/* Borrows the capture, whose trace has begun. With `sums_older`, what would be dropped is summed.
 */
Epochs *epochs_new(Capture *capture, guint kept, gboolean sums_older);
void epochs_free(Epochs *epochs);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Epochs, epochs_free)

/* Moves the waits and samples out of the capture, which has just been synced. Its start becomes
 * that of the oldest epoch that is kept. */
void epochs_cut(Epochs *epochs);

/* After a cut: moves the capture's start back over the older epochs, where they were summed. */
void epochs_widen(Epochs *epochs);

/* After a cut: adds all that is kept to the capture. Empty it before the trace goes on. */
void epochs_sum(const Epochs *epochs);
void epochs_empty(const Epochs *epochs);
