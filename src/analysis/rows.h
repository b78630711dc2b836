/* Sorts identified words into rows, and rows into groups. */
#pragma once

#include "analysis/state.h"

/* Fills Analysis.rows. */
void rows_build(Analysis *state);

/* The idle rows or the others, heaviest first. The array borrows them. */
GPtrArray *rows_ranked(const Analysis *state, gboolean idle);

/* The row of a wait on the word with this stack. NULL only if the stack's share was dropped. */
Row *rows_of_wait(Analysis *state, const Word *word, StackId stack);

/* What the part's holders did. NULL if unknown, or mixed up with those of other rows. */
const GArray *rows_activities(const Part *part);

/* Whether a notable part of those is of threads that only woke it for a task. */
gboolean rows_is_mixed_with_queue(Analysis *state, const Part *part);

/* Whether a wait with this stack belongs to the part. */
gboolean rows_has_waiter(Analysis *state, const Part *part, StackId stack);

/* How much of a waker's blame belongs to the part, from 0 to 1. */
double rows_share_of_waker(Analysis *state, const Part *part, StackId stack);

/* Gives a lock with no stack that of a neighbour, where many locks nearby share a call site. */
void rows_borrow(GPtrArray *ranked);

/* A new row for each call site at which several locks are taken, heaviest first. */
GPtrArray *rows_group(const GPtrArray *ranked);

/* The samples (Share) of one side of a row, its open waits among them. The caller frees it. */
GArray *rows_shares(Analysis *state, const Row *row, Side side);
