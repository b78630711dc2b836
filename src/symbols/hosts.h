/* The runtimes that whylock can read in each of the target's processes. They follow the mappings,
 * so a process that loads or execs an interpreter gets it. */
#pragma once

#include "runtimes/reader.h"
#include "symbols/spaces.h"

typedef struct Hosts Hosts;

typedef struct {
    const RuntimeReader *reader;
    gpointer state;
    Load load; /* where it was found */
} Hosted;

/* Borrows both. */
Hosts *hosts_new(Target *target, Spaces *spaces);
void hosts_free(Hosts *hosts);

/* An array of Hosted, borrowed until the next call for that process. */
const GArray *hosts_of(Hosts *hosts, int pid);
