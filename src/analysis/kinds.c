#include "analysis/kinds.h"

#include <linux/futex.h>
#include <string.h>

/* glibc on x86-64: bits/struct_mutex.h, bits/struct_rwlock.h, bits/thread-shared-types.h and
 * malloc/arena.c. */
enum {
    CONTENDED = 2, /* the value of a held lock that has waiters */
    MUTEX_OWNER_AT = 8,
    MUTEX_USERS_AT = 12,
    MUTEX_KIND_AT = 16,
    MUTEX_KIND_BITS = 0x3f3,
    RWLOCK_PHASE_AT = 8,
    RWLOCK_MAX_FLAGS = 3, /* more than this is the count of readers, at the lock's start */
    CONDVAR_SIGNALS_AT = 32,
    OLD_CONDVAR_SIGNALS_AT = 40,
    SEMAPHORE_WAITERS_AT = 4,
    SEMAPHORE_PRIVATE_AT = 8,
    BARRIER_ROUND_AT = 4,
    HEAP_ALIGNMENT = 64 << 20, /* an arena follows the header of its first heap */
    HEAP_HEADER_BYTES = 48,
    OLD_HEAP_HEADER_BYTES = 32,
};

/* musl: src/thread/pthread_mutex_timedlock.c. A plain mutex holds EBUSY, others their owner. */
#define MUSL_MUTEX_WORD_AT 4
#define MUSL_MUTEX_BUSY (FUTEX_WAITERS | 16)

/* MariaDB's latch is a mutex and then a count of readers, whose top bit stands for a writer. A held
 * mutex has its top bit set too or, in later releases, its lowest. */
#define INNODB_TOP_BIT (1u << 31)
#define INNODB_READERS_AT 4

#define MAX_TID (1 << 22) /* the kernel's PID_MAX_LIMIT */

static gboolean kind_is_idle(LockKind kind)
{
    return kind == KIND_CONDVAR || kind == KIND_SEMAPHORE || kind == KIND_JOIN ||
           kind == KIND_BARRIER;
}

static Identity identity_of(LockKind kind, guint64 start, const char *runtime)
{
    return (Identity){.kind = kind, .idle = kind_is_idle(kind), .start = start, .runtime = runtime};
}

Identity kinds_of_rule(const Rule *rule, guint64 address)
{
    Identity identity = identity_of(rule->kind, address - rule->offset_bytes, rule->runtime);
    identity.idle |= rule->idle;
    identity.scope = rule->scope;
    identity.name = rule->name;
    return identity;
}

static guint32 nearby_at(const Word *word, int offset_bytes)
{
    guint32 value;
    memcpy(&value, word->tally->nearby + NEARBY_BEFORE_BYTES + offset_bytes, sizeof value);
    return value;
}

static gboolean is_call(const Word *word, guint command)
{
    return word->call.known && word->call.command == command;
}

static gboolean looks_like_mutex(const Word *word)
{
    return word->tally->nearby && word->key.address % 8 == 0 &&
           nearby_at(word, MUTEX_OWNER_AT) < MAX_TID && nearby_at(word, MUTEX_USERS_AT) < MAX_TID &&
           !(nearby_at(word, MUTEX_KIND_AT) & ~MUTEX_KIND_BITS);
}

static gboolean looks_like_semaphore(const Word *word)
{
    return word->tally->nearby && word->key.address % 8 == 0 &&
           nearby_at(word, SEMAPHORE_WAITERS_AT) - 1 < MAX_TID &&
           nearby_at(word, SEMAPHORE_PRIVATE_AT) == (word->call.shared ? FUTEX_PRIVATE_FLAG : 0);
}

gboolean kinds_is_heap_arena(const Word *word)
{
    int offset_bytes = word->key.address % HEAP_ALIGNMENT;
    if (offset_bytes != HEAP_HEADER_BYTES && offset_bytes != OLD_HEAP_HEADER_BYTES)
        return FALSE;
    /* The header's first field points to the arena. */
    return !word->tally->nearby || nearby_at(word, -offset_bytes) == (guint32)word->key.address;
}

/* The calls that only a lock makes: no condition variable of glibc's waits in these ways. */
static gboolean is_lock_call(const Word *word)
{
    if (is_call(word, FUTEX_LOCK_PI) || is_call(word, FUTEX_LOCK_PI2))
        return TRUE;
    guint32 owner = word->call.value & FUTEX_TID_MASK;
    gboolean robust =
        word->call.shared && word->call.value & FUTEX_WAITERS && owner && owner < MAX_TID;
    return robust || (is_call(word, FUTEX_WAIT) && word->call.value == CONTENDED);
}

static gboolean mostly_times_out(const Counts *counts)
{
    return counts->timeouts > counts->waits / 2;
}

/* A thread that had to wait for a lock wakes the next when it lets go. A pool's threads are woken
 * by others. */
static gboolean behaves_like_lock(const Study *study, const Word *word)
{
    const Counts *counts = &word->tally->counts;
    if (mostly_times_out(counts))
        return FALSE;
    if (study->recording->has_wakes)
        return counts->wakes_after_wait > 0 && counts->wakes_after_wait >= counts->wakes / 4;
    /* Without wakes: a lock is free at 0, so none waits for that value; and a word that nobody
     * ever got past is far more often a pool than a hang. */
    if (word->call.known && word->call.value == 0)
        return FALSE;
    return !word->open || counts->wait_ns > 0;
}

static gboolean waits_in_libc(const Word *word)
{
    const Stack *stack = word->trail ? word->trail->stack : NULL;
    if (!stack || !stack->depth_frames)
        return TRUE;
    const Frame *innermost = &stack->frames[0];
    return innermost != word->trail->frame && g_strcmp0(innermost->function, "syscall") != 0;
}

static Identity identify_by_glibc_call(const Word *word)
{
    guint64 address = word->key.address;
    const FutexCall *call = &word->call;
    if ((!call->known || is_lock_call(word)) && kinds_is_heap_arena(word))
        return identity_of(KIND_MALLOC, address, "glibc");
    if (is_call(word, FUTEX_WAIT_REQUEUE_PI))
        return identity_of(KIND_CONDVAR, address, NULL);
    if (is_call(word, FUTEX_LOCK_PI) || is_call(word, FUTEX_LOCK_PI2))
        return identity_of(KIND_MUTEX, address, NULL);
    if (!call->known || !waits_in_libc(word))
        return identity_of(KIND_UNKNOWN, address, NULL);
    if (is_lock_call(word))
        return identity_of(KIND_MUTEX, address, NULL);
    if (is_call(word, FUTEX_WAIT_BITSET)) {
        if (call->timed && call->value == CONTENDED && looks_like_mutex(word) &&
            nearby_at(word, MUTEX_OWNER_AT))
            return identity_of(KIND_MUTEX, address, "glibc");
        if (call->shared && call->value > RWLOCK_MAX_FLAGS && call->value < MAX_TID &&
            word->tally->counts.wakes == 0)
            return identity_of(KIND_JOIN, address, "glibc");
        if (call->value == 0 && looks_like_semaphore(word))
            return identity_of(KIND_SEMAPHORE, address, "glibc");
    }
    return identity_of(KIND_UNKNOWN, address, NULL);
}

/* musl's stacks often end within libc, so its values are the better evidence. A condition wait
 * sleeps on a word in its own stack frame, for the same value as glibc's locks. */
static Identity identify_musl(const Word *word, Identity named)
{
    guint64 address = word->key.address;
    guint32 value = word->call.value;
    gboolean mutex_call = word->call.known && value == MUSL_MUTEX_BUSY;
    if (named.kind == KIND_MUTEX || mutex_call ||
        (named.kind == KIND_CONDVAR && value & FUTEX_WAITERS))
        return identity_of(KIND_MUTEX, address - MUSL_MUTEX_WORD_AT, "musl");
    if (named.kind == KIND_UNKNOWN && is_call(word, FUTEX_WAIT) && value == CONTENDED &&
        waits_in_libc(word))
        named = identity_of(word->call.shared ? KIND_JOIN : KIND_CONDVAR, address, NULL);
    if (named.kind == KIND_CONDVAR)
        named.scope = SCOPE_THREAD;
    named.runtime = "musl";
    return named;
}

/* The offset of a condition variable's words changed in glibc 2.41 and in backports. Before, every
 * wait was for 0. */
static gboolean shows_new_condvars(const Word *word)
{
    const Rule *rule = word->trail ? word->trail->rule : NULL;
    return rule && rule->kind == KIND_CONDVAR && strcmp(rule->runtime, "glibc") == 0 &&
           is_call(word, FUTEX_WAIT_BITSET) && word->call.value != 0;
}

/* Until its first signal a new one waits for 0 too. Its first field then counts the waiters, and
 * its second is 0. In an old one those places hold the second field, never above the first, and
 * then a count of the sleepers. */
static gboolean is_unused_new_condvar(const Word *word)
{
    if (!word->tally->nearby || word->key.address % 8 || word->tally->counts.wakes)
        return FALSE;
    return nearby_at(word, -CONDVAR_SIGNALS_AT) && !nearby_at(word, -CONDVAR_SIGNALS_AT + 8) &&
           (word->open ||
            nearby_at(word, -OLD_CONDVAR_SIGNALS_AT) < nearby_at(word, -CONDVAR_SIGNALS_AT));
}

static guint64 condvar_start(const Study *study, const Word *word)
{
    guint64 pair = word->key.address & ~G_GUINT64_CONSTANT(7);
    if (!word->call.known)
        return pair;
    gboolean is_new = study->new_condvars || is_unused_new_condvar(word);
    return pair - (is_new ? CONDVAR_SIGNALS_AT : OLD_CONDVAR_SIGNALS_AT);
}

static gboolean is_innodb_call(const Study *study, const Word *word)
{
    return is_call(word, FUTEX_WAIT) && !word->call.shared &&
           word->call.value & (INNODB_TOP_BIT | 1) && study_has_host(study, "innodb") &&
           (!word->trail || !waits_in_libc(word));
}

/* Without symbols. A writer that waits for readers is woken by threads that never waited there. */
static Identity identify_innodb(const Study *study, const Word *word)
{
    FutexKey mutex = {word->key.address - INNODB_READERS_AT, word->key.pid};
    if (word->call.value & INNODB_TOP_BIT &&
        (g_hash_table_contains(study->words, &mutex) || !behaves_like_lock(study, word)))
        return identity_of(KIND_RWLOCK, mutex.address, "innodb");
    return identity_of(KIND_MUTEX, word->key.address, "innodb");
}

static Identity identify_glibc(const Study *study, const Word *word, Identity named)
{
    guint64 address = word->key.address;
    switch (named.kind) {
    case KIND_CONDVAR:
        /* After its wake-up, a condition wait takes the mutex again. */
        if (is_lock_call(word))
            return identity_of(KIND_MUTEX, address, "glibc");
        named.start = condvar_start(study, word);
        return named;
    case KIND_RWLOCK:
        if (!word->call.known || word->call.value <= RWLOCK_MAX_FLAGS)
            named.start = (address & ~G_GUINT64_CONSTANT(7)) - RWLOCK_PHASE_AT;
        return named;
    case KIND_BARRIER:
        named.start = address - BARRIER_ROUND_AT;
        return named;
    case KIND_LIBC:
        return kinds_is_heap_arena(word) ? identity_of(KIND_MALLOC, address, "glibc") : named;
    default:
        return named;
    }
}

static gboolean is_vague(const Rule *rule)
{
    return !rule || (rule->kind == KIND_LIBC && !rule->name);
}

/* The heaviest waiter's stack nearly always tells. Where it lacks a name, another may have it. */
static const Rule *rule_for(Study *study, const Word *word)
{
    const Rule *rule = word->trail ? word->trail->rule : NULL;
    for (Side side = 0; side < SIDE_COUNT && is_vague(rule); side++) {
        if (!word->tally->shares[side])
            continue;
        GHashTableIter shares;
        const Share *share;
        g_hash_table_iter_init(&shares, word->tally->shares[side]);
        while (is_vague(rule) && g_hash_table_iter_next(&shares, (gpointer *)&share, NULL)) {
            const Rule *other = study_trail(study, share->stack)->rule;
            /* A release does not say which word of a lock it woke, or what the sleeper wanted. */
            gboolean tells = other && (side == SIDE_WAITERS || other->kind == KIND_LIBC ||
                                       other->kind == KIND_MALLOC);
            if (tells)
                rule = other;
        }
    }
    return rule;
}

/* The GIL is two condition variables and two mutexes in the interpreter's one big static. */
static gboolean is_part_of_gil(Study *study, const Word *word, LockKind kind)
{
    DataName data = {0};
    return (kind == KIND_CONDVAR || kind == KIND_MUTEX) && study_has_host(study, "cpython") &&
           symbols_name_data(study->symbols, word->key.pid, word->key.address, &data) &&
           data.name && g_str_has_prefix(data.name, "_PyRuntime");
}

static Identity identify(Study *study, const Word *word)
{
    guint64 address = word->key.address;
    if (word->tally->annotated) {
        Identity identity = identity_of(KIND_ANNOTATED, address, NULL);
        identity.name = word->tally->name;
        return identity;
    }
    const Rule *rule = rule_for(study, word);
    Identity identity =
        rule ? kinds_of_rule(rule, address) : identity_of(KIND_UNKNOWN, address, NULL);
    if (rule && strcmp(rule->runtime, "glibc") != 0)
        return identity;
    if (!rule && is_innodb_call(study, word))
        return identify_innodb(study, word);
    if (study_has_host(study, "musl"))
        identity = identify_musl(word, identity);
    else
        identity = rule ? identify_glibc(study, word, identity) : identify_by_glibc_call(word);
    if (is_part_of_gil(study, word, identity.kind))
        return kinds_of_rule(runtimes_gil(), address);
    if (identity.kind == KIND_UNKNOWN)
        identity.idle = !behaves_like_lock(study, word);
    return identity;
}

/* The two words of a glibc rwlock or condition variable share eight aligned bytes. One may have had
 * no stack, or have left its layout in doubt: the heavier speaks for both. */
static void join_pair(Study *study, Word *word)
{
    LockKind kind = word->identity.kind;
    if ((kind != KIND_RWLOCK && kind != KIND_CONDVAR) || word->identity.scope != SCOPE_WORD ||
        g_strcmp0(word->identity.runtime, "glibc") != 0)
        return;
    FutexKey key = {word->key.address ^ 4, word->key.pid};
    Word *other = g_hash_table_lookup(study->words, &key);
    if (other && (other->identity.kind == kind ? other->wait_ns <= word->wait_ns
                                               : other->identity.kind == KIND_UNKNOWN ||
                                                     (!other->trail && other->identity.idle)))
        other->identity = word->identity;
}

void kinds_identify(Study *study)
{
    GHashTableIter words;
    Word *word;
    g_hash_table_iter_init(&words, study->words);
    while (g_hash_table_iter_next(&words, NULL, (gpointer *)&word))
        study->new_condvars |= shows_new_condvars(word);
    g_hash_table_iter_init(&words, study->words);
    while (g_hash_table_iter_next(&words, NULL, (gpointer *)&word))
        word->identity = identify(study, word);
    g_hash_table_iter_init(&words, study->words);
    while (g_hash_table_iter_next(&words, NULL, (gpointer *)&word))
        join_pair(study, word);
}
