/* Which threads may hold a lock that records no owner. Every thread that fits becomes an edge, also
 * one that runs: a wrong suspect then makes no deadlock, since the true holder can still go on. */
#include "collect/blocked/scene.h"

#define MAX_SUSPECTS 256
#define MAX_RUNNERS 64 /* in a search; past them, a thread that runs has no stack */

#define SEARCHED_STACK_BYTES ((gsize)32 * 1024)
#define OBJECT_WORDS 8 /* that are followed in what a pointer leads to */
#define POINTER_HOPS 2 /* from a thread to its closure, and on to a promise */
#define MAX_POINTER_READS 200000
#define MIN_POINTER 0x10000
#define SHARED_COUNTS_BYTES 16 /* that make_shared puts before an object */

typedef struct {
    Sighting *thread;
    StackId taken;
    gboolean certain; /* that it is this very lock */
} Suspect;

/* All who wait for one lock have the same suspects. `fresh`: they are yet to be found. */
static GArray *suspects_of(BlockedScene *scene, const Sighting *waiter, int pid, gboolean *fresh)
{
    const BlockedThread *blocked = &waiter->blocked;
    g_autofree char *key = g_strdup_printf("suspects %d %d %lx %s", pid, blocked->form,
                                           blocked->address, blocked->name ? blocked->name : "");
    GArray *suspects = g_hash_table_lookup(scene->found, key);
    *fresh = !suspects;
    if (*fresh) {
        suspects = g_array_new(FALSE, FALSE, sizeof(Suspect));
        g_hash_table_insert(scene->found, g_steal_pointer(&key), suspects);
    }
    return suspects;
}

static guint count_certain(const GArray *suspects)
{
    guint count = 0;
    for (guint i = 0; i < suspects->len; i++)
        count += g_array_index(suspects, Suspect, i).certain;
    return count;
}

static gboolean accuse(BlockedScene *scene, Sighting *waiter, const GArray *suspects,
                       HolderEvidence evidence)
{
    guint holders = MAX(waiter->lock.readers, 1), certain = count_certain(suspects), added = 0;
    if (!suspects->len || suspects->len > MAX_SUSPECTS)
        return FALSE;
    for (guint i = 0; i < suspects->len; i++) {
        const Suspect *suspect = &g_array_index(suspects, Suspect, i);
        if (suspect->certain || certain < holders || !suspect->thread->steady) {
            holders_add(scene, waiter, suspect->thread, suspect->taken);
            added++;
        }
    }
    waiter->blocked.evidence = evidence;
    waiter->blocked.needed = (int)MIN(holders, added);
    return TRUE;
}

static Stack *stack_in_search(BlockedScene *scene, Sighting *thread, guint *runners)
{
    *runners += thread->call.running;
    return sighting_stack(scene, thread, *runners <= MAX_RUNNERS);
}

static gboolean blocks(LockUse use, const Sighting *waiter)
{
    switch (waiter->blocked.form) {
    case WAIT_FILE:
        return use == USE_FILE;
    case WAIT_INIT:
        return use == USE_GUARD;
    default:
        return use == (waiter->lock.readers               ? USE_READ
                       : waiter->lock.kind == KIND_RWLOCK ? USE_WRITE
                       : waiter->lock.kind == KIND_LIBC   ? USE_STREAM
                                                          : USE_MUTEX);
    }
}

/* Appends a suspect for each hold of the thread's that may be of the waiter's lock. */
static void find_holds(BlockedScene *scene, const Sighting *waiter, Sighting *thread,
                       GArray *suspects)
{
    g_autoptr(GArray) holds =
        symbols_held_locks(scene->symbols, thread->thread.pid, thread->blocked.stack);
    gboolean comparable = thread->thread.pid == waiter->thread.pid;
    for (guint i = 0; i < holds->len; i++) {
        const HeldLock *hold = &g_array_index(holds, HeldLock, i);
        Suspect suspect = {thread, hold->taken, comparable && hold->address};
        if (blocks(hold->use, waiter) &&
            (!suspect.certain || hold->address == waiter->lock.address))
            g_array_append_val(suspects, suspect);
    }
}

StackId inference_taken(BlockedScene *scene, const Sighting *waiter, Sighting *holder)
{
    gboolean fresh;
    GArray *holds = suspects_of(scene, waiter, -holder->thread.tid, &fresh);
    if (fresh) {
        sighting_stack(scene, holder, TRUE);
        find_holds(scene, waiter, holder, holds);
    }
    for (guint i = 0; i < holds->len; i++)
        if (g_array_index(holds, Suspect, i).certain || holds->len == 1)
            return g_array_index(holds, Suspect, i).taken;
    return STACK_NONE;
}

gboolean inference_by_code(BlockedScene *scene, Sighting *waiter, const GPtrArray *threads)
{
    gboolean fresh;
    GArray *suspects =
        suspects_of(scene, waiter, ((Sighting *)threads->pdata[0])->thread.pid, &fresh);
    Sighting *unseen = NULL;
    for (guint i = 0, runners = 0; fresh && i < threads->len; i++) {
        Sighting *thread = threads->pdata[i];
        if (!stack_in_search(scene, thread, &runners)->depth_frames && !thread->steady)
            unseen = thread;
        find_holds(scene, waiter, thread, suspects);
    }
    /* Where it is open which lock the others have, one without a stack may have this one. */
    if (unseen && suspects->len && count_certain(suspects) < MAX(waiter->lock.readers, 1))
        g_array_append_val(suspects, ((Suspect){.thread = unseen}));
    return accuse(scene, waiter, suspects, EVIDENCE_CODE);
}

static gboolean has_frame_of(BlockedScene *scene, const Stack *stack, guint first,
                             const LockRule *rule)
{
    while (first < stack->depth_frames) {
        guint end = sighting_library_end(stack, first);
        for (guint i = first; i < end; i++) {
            g_autoptr(Stack) frame = stack_slice(stack, i, 1);
            if (rules_match(scene->rules, frame, 1) == rule)
                return TRUE;
        }
        first = MAX(end, first + 1);
    }
    return FALSE;
}

/* libc holds its own locks only while a thread is inside it: there now, or under a callback or a
 * signal handler. */
gboolean inference_by_frames(BlockedScene *scene, Sighting *waiter, const GPtrArray *threads)
{
    const LockRule *rule = waiter->rule;
    gboolean fresh;
    if (rule->kind == KIND_LIBC && !rule->name)
        return FALSE;
    GArray *suspects = suspects_of(scene, waiter, waiter->thread.pid, &fresh);
    for (guint i = 0, runners = 0; fresh && i < threads->len; i++) {
        Sighting *thread = threads->pdata[i];
        /* Any busy thread passes through the allocator, on an arena of its own. */
        if (rule->kind == KIND_MALLOC && thread->call.running)
            continue;
        const Stack *stack = stack_in_search(scene, thread, &runners);
        /* The innermost call of one that waits for a lock of this sort has not got it yet. */
        guint first = thread->rule == rule ? sighting_library_end(stack, 0) : 0;
        if (has_frame_of(scene, stack, first, rule))
            g_array_append_val(suspects, ((Suspect){.thread = thread}));
    }
    return accuse(scene, waiter, suspects, EVIDENCE_FRAMES);
}

/* Past the budget every thread may, which accuses none. */
static gboolean refers_to(BlockedScene *scene, Sighting *thread, guint64 object, guint *reads)
{
    int pid = thread->thread.pid;
    g_autoptr(GArray) words =
        sighting_words(scene, thread, SEARCHED_STACK_BYTES, thread->call.running);
    sighting_stack(scene, thread, FALSE);
    symbols_statics_used(scene->symbols, pid, thread->blocked.stack, words);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (guint hop = 0, i = 0; hop <= POINTER_HOPS; hop++)
        for (guint end = words->len; i < end; i++) {
            guint64 word = g_array_index(words, guint64, i), next[OBJECT_WORDS];
            if (word == object || word == object - SHARED_COUNTS_BYTES ||
                *reads > MAX_POINTER_READS)
                return TRUE;
            if (hop == POINTER_HOPS || word < MIN_POINTER || word % 8 ||
                !g_hash_table_add(seen, GSIZE_TO_POINTER(word)))
                continue;
            ++*reads;
            if (target_read(scene->target, pid, word, next, sizeof next))
                g_array_append_vals(words, next, OBJECT_WORDS);
        }
    return FALSE;
}

static gboolean waits_for_peer(const Sighting *thread)
{
    return thread->settled && thread->blocked.form != WAIT_EVENT;
}

/* Many servers keep a thread waiting on a future. The others are searched only once a blocked one
 * has been found to refer to it. */
gboolean inference_by_pointers(BlockedScene *scene, Sighting *waiter, const GPtrArray *threads)
{
    gboolean fresh;
    GArray *suspects = suspects_of(scene, waiter, waiter->thread.pid, &fresh);
    guint reads = 0;
    for (int blocked = 1; fresh && blocked >= 0 && (blocked || suspects->len); blocked--)
        for (guint i = 0; i < threads->len; i++) {
            Sighting *thread = threads->pdata[i];
            gboolean passive =
                thread->blocked.form == WAIT_JOIN || thread->word.address == waiter->word.address;
            if (waits_for_peer(thread) == blocked && !passive &&
                refers_to(scene, thread, waiter->lock.address, &reads))
                g_array_append_val(suspects, ((Suspect){.thread = thread}));
        }
    if (reads > MAX_POINTER_READS)
        g_array_set_size(suspects, 0);
    return accuse(scene, waiter, suspects, EVIDENCE_POINTER);
}
