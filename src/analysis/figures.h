/* Works out a row's figures: counts, waiters, blame, timeline and longest waits. */
#pragma once

#include "analysis/state.h"

/* A new Lock without a name. The lower its rank, counted from 0, the more detail it keeps. */
Lock *figures_of(Analysis *state, const Row *row, guint rank);

/* Appends the row's longest waits, with their holders, to those of the lock. */
void figures_add_longest(Analysis *state, const Row *row, guint count, Lock *lock);

/* The row's waits, open ones included, or UNKNOWN. */
gint64 figures_waits(Analysis *state, const Row *row);

/* Appends a ThreadShare for each thread that waited in these rows, up to the 1,000 with most. */
void figures_add_threads(Analysis *state, const GPtrArray *rows, GArray *threads);
