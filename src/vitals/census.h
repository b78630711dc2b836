/* What each of the target's threads has used since a first reading of /proc. It needs no
 * privileges. A thread that exits keeps what it had at the last reading that saw it. */
#pragma once

#include "model/histogram.h"
#include "target/target.h"

/* Each figure is UNKNOWN where it was not read. */
typedef struct {
    int pid, tid;
    const char *name; /* interned */
    gboolean exited;
    gint64 alive_ns; /* the stretch that the other figures cover */
    gint64 running_ns, runnable_ns;
    gint64 voluntary, involuntary, migrations;
    gint64 total_voluntary; /* in the thread's whole life */
} ThreadUsage;

/* Threads that have exited are included, since the kernel sums these by process. */
typedef struct {
    gint64 running_ns, minor_faults, major_faults;
} ProcessUsage;

typedef enum {
    CENSUS_TIMES, /* one small file a thread */
    CENSUS_NAMES, /* and names */
    CENSUS_ALL,   /* and switches and migrations */
} CensusDepth;

typedef struct Census Census;

/* Takes the first reading. Borrows the target. */
Census *census_new(Target *target, CensusDepth depth);
void census_free(Census *census);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Census, census_free)

void census_update(Census *census);

/* Updates a few times a second, or less often where that would cost over 2% of a CPU. Returns
 * whether it did. */
gboolean census_poll(Census *census);

/* ThreadUsage, by tid. The caller frees the array. */
GArray *census_threads(const Census *census);

/* UNKNOWN if no process could be read after the first reading. */
ProcessUsage census_processes(const Census *census);

/* UNKNOWN if the thread's other times are. */
gint64 census_asleep_ns(const ThreadUsage *usage);
