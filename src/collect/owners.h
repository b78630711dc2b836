/* Samples what the owners of the top locks are doing, from the locks' owner fields and /proc, for
 * tracers that can't see it themselves. */
#pragma once

#include "model/capture.h"
#include "target/target.h"

typedef struct Owners Owners;

Owners *owners_new(Target *target, Capture *capture);
void owners_free(Owners *owners);

/* Adds Activity to the tallies. To be called every few milliseconds. */
void owners_sample(Owners *owners);

/* Records what one owner is doing, for a caller that has found it by itself. */
void owners_observe(Owners *owners, Resource lock, ThreadId owner, gint64 weight_ns);
