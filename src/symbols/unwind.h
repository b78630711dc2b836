/* Walks a thread's stack, choosing for each frame the best way to find its caller. */
#pragma once

#include "symbols/spaces.h"

#define UNWIND_MAX_FRAMES 256

/* Fills up to UNWIND_MAX_FRAMES places, and returns how many. `cut` is FALSE only if the walk came
 * to the thread's first frame. */
guint unwind_walk(Spaces *spaces, Target *target, const Snapshot *snapshot, Place *places,
                  gboolean *cut);
