/* Matches the locks of two reports, whose addresses and line numbers may all differ, and compares
 * their waiting per second of trace. */
#pragma once

#include "model/report.h"

/* A difference under this is noise: a thousandth of one thread's time. */
#define COMPARISON_NEGLIGIBLE_NS_PER_S 1e6

typedef enum {
    BEFORE,
    AFTER,
    ERA_COUNT
} Era;

typedef enum {
    DIRECTION_SAME,
    DIRECTION_BETTER,
    DIRECTION_WORSE,
    DIRECTION_NEW,
    DIRECTION_GONE
} Direction;

/* One lock, or several that cannot be told apart between runs, such as the shards of a cache. */
typedef struct {
    const char *name, *site; /* of the heaviest; the site is a function, or NULL */
    gboolean name_guessed;
    LockKind kind;
    gint64 locks[ERA_COUNT];
    double wait_ns_per_s[ERA_COUNT];
    gboolean estimated[ERA_COUNT];
    Direction direction;
} Change;

typedef struct {
    const Report *reports[ERA_COUNT]; /* borrowed */
    Change total;                     /* `other` included */
    GArray *changes;                  /* Change, the largest difference first */
    GPtrArray *notes;                 /* interned sentences: why the comparison may mislead */
} Comparison;

/* Both reports must have a duration. */
Comparison *comparison_new(const Report *before, const Report *after);
void comparison_free(Comparison *comparison);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Comparison, comparison_free)

/* Whether the total grew by more than `percent`, and by more than a negligible amount. */
gboolean comparison_exceeds(const Comparison *comparison, double percent);
