/* A wait's kind does not always say whether it is contention. This goes by what the threads do
 * around it: a condition or semaphore at which they wait for what their peers give back ranks, and
 * a lock whose holder is itself only waiting for work does not. */
#pragma once

#include "analysis/state.h"

/* After rows_build. It moves rows between the idle and the ranked ones. */
void purpose_decide(Analysis *state);
