/* Says why a lock was held so long, where the evidence is strong enough. */
#pragma once

#include "analysis/state.h"

/* Fills in holder_time, cause and verdict for the rows that have Locks, which must be named. */
void verdict_give(Analysis *state, const GPtrArray *rows);

/* Adds a hint if busy threads keep blocking on one of the idle waits, as they would on a lock. */
void verdict_point_at_idle(Report *report);
