/* The wait-for graph of a capture's blocked threads, and which of them can never go on. */
#pragma once

#include "model/capture.h"

typedef struct WaitNode WaitNode;

struct WaitNode {
    const BlockedThread *thread;
    gboolean stuck;
    /* The first of those it waits for that is stuck, itself last; for one that is not stuck, its
     * holder if there is no doubt about that. Otherwise NULL. */
    WaitNode *next;
    StackId taken; /* where that one took the lock */

    /* For a stuck one, where following `next` leads: to one chosen thread of a cycle, or to one
     * that waits for no thread. */
    WaitNode *root;
    guint behind;           /* for a root: how many lead to it, with itself */
    gboolean lock_involved; /* for a root: whether one of those waits for a lock */
};

/* WaitNode, in the order of Capture.blocked. The caller frees the array. */
GArray *wait_graph_build(const Capture *capture);

/* Whether that is the root of a deadlock. Threads that all wait for work are only idle. */
gboolean wait_graph_is_deadlock(const WaitNode *node);
