/* Reads the BPF tracer's map of tallies, and keeps room in it. */
#pragma once

#include "model/recording.h"
#include "trace/futex_abi.h"

/* Sets the recording's counts to those in the map or the quick slots. Adds the events behind them
 * to *events. */
gboolean bpftallies_read(int map_fd, Recording *recording, gint64 *events, GError **error);

/* Moves the smaller half into Recording.other, so that a lock that starts late finds room. Returns
 * how many it removed, and adds the events behind them to *events. */
guint bpftallies_sweep(int map_fd, Recording *recording, gint64 *events);

FutexKey bpftallies_key(struct futex_name name);
FutexCall bpftallies_call(guint32 op, guint32 value);
