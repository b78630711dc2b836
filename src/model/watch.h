/* What a hardware watchpoint saw of one lock. */
#pragma once

#include "model/resource.h"
#include "model/stack.h"

/* The watchpoint hits of one thread and stack. */
typedef struct {
    int tid;
    gint64 hits;
    Stack *stack;
} Watched;

typedef struct {
    int pid;
    guint64 word;            /* the address to watch */
    gboolean spins;          /* then only writes are watched */
    gboolean wants_name;     /* it has only a guess so far, and is not in static storage */
    const char *name, *type; /* from gdb's types, or NULL */
    const char *note;        /* why there are no hits, or fewer than asked for; if it is set
                                before the watch, the lock is passed over */
    GArray *hits;            /* Watched */
} WatchedLock;

WatchedLock *watch_new(int pid, guint64 word);
void watch_free(WatchedLock *lock);

/* An empty array of Watched. */
GArray *watch_new_hits(void);

/* Counts hits, merging equal stacks of one thread and keeping the most frequent first. */
void watch_add_hits(GArray *watched, int tid, Stack *stack, gint64 hits);
