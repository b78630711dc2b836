/* Says why a lock was held so long, where the evidence is strong enough. */
#pragma once

#include "analysis/state.h"

/* Fills in inside, gain and the finding for the rows that have Locks, which must be named. */
void verdict_give(Analysis *state, const Report *report, const GPtrArray *rows);

/* Marks the idle wait, if any, that busy threads keep blocking on as they would on a lock. */
void verdict_point_at_idle(Report *report);
