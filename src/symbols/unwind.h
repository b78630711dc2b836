/* Walks a thread's stack, choosing for each frame the best way to find its caller. */
#pragma once

#include "symbols/hosts.h"

/* Walk.cut is FALSE only if the walk came to the thread's first frame. */
void unwind_walk(Spaces *spaces, Hosts *hosts, Target *target, const Snapshot *snapshot,
                 Walk *walk);
