/* The working state of one analysis. A recording's futex words become rows: most words are a row
 * each, the words of one rwlock share a row, and a per-thread word is split among several. Rows are
 * light, since there may be very many, and only those that the report keeps become Locks. */
#pragma once

#include "analysis/runtimes.h"
#include "symbols/symbols.h"

/* A named stack, with what it says. */
typedef struct {
    Stack *stack;
    const Frame *frame; /* of the call site, or NULL */
    const Rule *rule;   /* or NULL */
    const char *place;  /* interned; equal for stacks of one call site; NULL without a frame */
} Trail;

/* What a word is a part of. */
typedef struct {
    LockKind kind;
    gboolean idle;
    Scope scope;
    guint64 start;
    const char *runtime, *name; /* or NULL */
} Identity;

typedef struct {
    FutexKey key;
    const Tally *tally; /* never NULL: an empty one stands in */
    GPtrArray *open;    /* const OpenWait, or NULL */
    FutexCall call;
    gint64 wait_ns;     /* open waits included */
    const Trail *trail; /* of the heaviest waiter, or NULL */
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
    const char *place; /* for SCOPE_THREAD */
    GArray *parts;     /* Part */
    gint64 wait_ns;
    const Word *word;   /* the heaviest */
    const Trail *trail; /* its own heaviest waiter, or a borrowed one, or NULL */
    gboolean borrowed;
    gint64 members;
    Lock *lock;                     /* if the report keeps it */
    GHashTable *wakers, *releasers; /* relay.c's, made on demand */
} Row;

typedef struct {
    const Recording *recording;
    Symbols *symbols;
    gint64 duration_ns, slot_ns; /* or UNKNOWN */
    gboolean new_condvars;       /* they have glibc 2.41's layout */
    Runtimes *runtimes;
    GHashTable *trails;      /* StackId -> Trail */
    GHashTable *hosts;       /* set of the runtimes that the process is seen to use */
    GHashTable *words;       /* FutexKey -> Word */
    GHashTable *rows;        /* set of Row */
    GPtrArray *thread_words; /* the per-thread ones among the words */
    GHashTable *woken; /* waker's StackId -> set of the per-thread rows that it was seen to wake */
} Study;

/* Gathers the words that were waited on. */
Study *study_new(const Recording *recording, Symbols *symbols);
void study_free(Study *study);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Study, study_free)

const Trail *study_trail(Study *study, StackId id);
gboolean study_has_host(const Study *study, const char *runtime);
gint64 study_open_ns(const Study *study, const OpenWait *wait);

/* The sum of a side's sample weights. */
double study_sampled_ns(const Tally *tally, Side side);
