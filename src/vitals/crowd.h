/* The stacks of all of a process's threads, live or from saved dumps, counted and grouped. */
#pragma once

#include "model/stack.h"

/* One thread in one stack, or a group of those. Strings are interned, and NULL where unknown. */
typedef struct {
    int tid; /* 0 in a dump that gives none */
    const char *thread;
    Stack *stack;
    const char *entry;    /* the thread's entry function */
    const char *function; /* the innermost one that is the application's own */
    const char *state;    /* "running", a kind of lock, "futex", or a syscall */
    gint64 count;
    gint64 group_count; /* of all rows with this entry, or this thread */
    GArray *tids;       /* int, ascending; only in the rows of a view */
} CrowdRow;

typedef enum {
    CROWD_BY_ENTRY,
    CROWD_BY_THREAD,
    CROWD_BY_STACK,
} CrowdView;

typedef struct {
    int pid;                                                          /* 0 for dumps */
    const char *command;                                              /* NULL for dumps */
    gint64 rounds, duration_ns, stops, longest_pause_ns, exit_status; /* UNKNOWN for dumps */
    gint64 count;
    GPtrArray *notes; /* interned sentences */

    char **filters; /* borrowed; see crowd_wants */
    GHashTable *rows, *tids;
    struct Runtimes *runtimes;
} Crowd;

Crowd *crowd_new(char **filters);
void crowd_free(Crowd *crowd);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Crowd, crowd_free)

/* Whether a filter is the thread's id, a part of its name, or a pattern with * or ? for the whole
 * of its name. With no filters, every thread is wanted. */
gboolean crowd_wants(const Crowd *crowd, int tid, const char *thread);

/* Counts a thread in a stack, unless it is filtered out. With a NULL `state`, and to say what kind
 * of "futex" it is, the frames' names are read. Takes its own reference. */
void crowd_add(Crowd *crowd, int tid, const char *thread, Stack *stack, const char *state,
               gint64 count);

/* CrowdRow, by tid or else largest group first, and in a group the largest count first. Only
 * CROWD_BY_STACK has stacks, cut to depth_frames before they are merged. The caller frees the
 * array. */
GPtrArray *crowd_view(const Crowd *crowd, CrowdView view, guint depth_frames);
