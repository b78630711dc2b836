/* The working state of one analysis. A capture's futex words become rows: most words are a row
 * each, the words of one rwlock share a row, and a per-thread word is split among several. Rows are
 * light, since there may be very many, and only those that the report keeps become Locks. */
#pragma once

#include "analysis/wrappers.h"
#include "model/lock.h"
#include "runtimes/rules.h"

/* A named stack, with what it says. */
typedef struct {
    Stack *stack;
    const Frame *frame;   /* of the call site, or NULL */
    const LockRule *rule; /* or NULL */
    const char *place;    /* interned; equal for stacks of one call site; NULL without a frame */
} CallSite;

/* What a word is a part of. */
typedef struct {
    LockKind kind;
    gboolean idle;
    Scope scope;
    ResourceClass type; /* RESOURCE_FUTEX for all that start at an address; else `start` is an id */
    guint64 start;
    const char *runtime, *name; /* or NULL */
    const char *noun;           /* what a name that is guessed calls it, or NULL */
} Identity;

typedef struct {
    Resource key;
    const Tally *tally; /* never NULL: an empty one stands in */
    GPtrArray *open;    /* const OpenWait, or NULL */
    FutexCall call;
    gint64 wait_ns;         /* open waits included */
    const CallSite *caller; /* of the heaviest waiter, or NULL */
    Identity identity;
    struct Row *row; /* NULL if it is split */
    GPtrArray *rows; /* all that a per-thread word is in; otherwise NULL */
} Word;

/* The waits on one word that belong to one row. */
typedef struct {
    const Word *word;
    gboolean whole;  /* the row has all of the word */
    gint64 ended_ns; /* its part of Counts.wait_ns */
    gint64 wait_ns;  /* the same with its open waits */
    struct Row *row;
} Part;

typedef struct Row {
    int pid;
    Identity identity;
    Identity key;      /* the identity that it is found by, which later evidence does not change */
    const char *place; /* for SCOPE_THREAD */
    GArray *parts;     /* Part */
    gint64 wait_ns;
    const Word *word;       /* the heaviest */
    const CallSite *caller; /* its own heaviest waiter, or a borrowed one, or NULL */
    gboolean borrowed;
    gint64 members;
    Lock *lock;                     /* if the report keeps it */
    GHashTable *wakers, *releasers; /* relay.c's, made on demand */
} Row;

typedef struct {
    const Capture *capture;
    gint64 duration_ns, slot_ns; /* or UNKNOWN */
    gboolean new_condvars;       /* they have glibc 2.41's layout */
    RuleCache *runtimes;
    Wrappers *wrappers;
    GHashTable *call_sites;  /* StackId -> CallSite */
    GHashTable *hosts;       /* set of the runtimes that the process is seen to use */
    GHashTable *words;       /* Resource -> Word */
    GHashTable *rows;        /* set of Row */
    GPtrArray *thread_words; /* the per-thread ones among the words */
    GHashTable *woken; /* waker's StackId -> set of the per-thread rows that it was seen to wake */
} Analysis;

/* Gathers the words that were waited on. */
Analysis *state_new(const Capture *capture);
void state_free(Analysis *state);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Analysis, state_free)

const CallSite *state_call_site(Analysis *state, StackId id);
/* Moves a call site outwards, past so many frames. Its old stack is no longer valid. */
void state_mark_wrappers(Analysis *state, StackId id, guint frames);

gboolean state_has_host(const Analysis *state, const char *runtime);
gint64 state_open_ns(const Analysis *state, const OpenWait *wait);

/* The sum of a side's sample weights. */
double state_sampled_ns(const Tally *tally, Side side);
