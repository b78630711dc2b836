/* What a lock's holders did while others waited, and which line of theirs it was. */
#pragma once

#include "analysis/state.h"

/* One kind of activity, summed over a row's words. */
typedef struct {
    HolderState state;
    int syscall;
    const Row *row; /* HOLDER_ON_FUTEX, where it is known */
    Stack *stack;   /* borrowed; NULL where all stacks are summed */
    double share;
} Doing;

/* An array of Doing without stacks, the commonest first, and the samples behind it. */
GArray *inside_doings(Analysis *state, const Row *row, gint64 *samples);

/* Fills in holder_time and inside. */
void inside_give(Analysis *state, const Row *row);

/* Fills in the finding's line, from what the top holder does in these states: a bit for each. */
void inside_find_line(Lock *lock, guint states);

/* The index of the frame in which a stack from inside a hold parts from that of a release, or -1. */
int inside_holder_index(const Stack *stack, const Stack *release);
