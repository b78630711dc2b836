#include "collect/bpf/runtimes.h"

struct Runtimes {
    Symbols *symbols;
    struct languages *told;
    GHashTable *chains; /* tid -> struct record_chain */
};

Runtimes *runtimes_new(struct languages *told, Symbols *symbols)
{
    Runtimes runtimes = {symbols, told, g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    return g_memdup2(&runtimes, sizeof runtimes);
}

void runtimes_free(Runtimes *runtimes)
{
    g_hash_table_unref(runtimes->chains);
    g_free(runtimes);
}

/* The one that the process has, or else a free one, or else any: most likely its process is gone.
 */
static guint recipe_slot(const struct languages *told, guint pid)
{
    const guint owners[] = {pid, 0};
    for (guint owner = 0; owner < G_N_ELEMENTS(owners); owner++)
        for (guint i = 0; i < TRACER_RECIPE_TRIES; i++)
            if (told->pids[(pid + i) % TRACER_RECIPE_SLOTS] == owners[owner])
                return (pid + i) % TRACER_RECIPE_SLOTS;
    return (pid + g_random_int_range(0, TRACER_RECIPE_TRIES)) % TRACER_RECIPE_SLOTS;
}

void runtimes_tell(struct languages *told, int pid, const struct chain_recipe *recipe)
{
    guint slot = recipe_slot(told, pid);
    gboolean has_one = told->pids[slot] == (guint)pid;
    if (recipe ? has_one && told->recipes[slot].root == recipe->root : !has_one)
        return;
    __atomic_store_n(&told->pids[slot], 0, __ATOMIC_SEQ_CST);
    if (!recipe)
        return;
    told->recipes[slot] = *recipe;
    __atomic_store_n(&told->pids[slot], pid, __ATOMIC_RELEASE);
    told->has_recipes = TRUE;
}

void runtimes_look(Runtimes *runtimes, int pid)
{
    runtimes_tell(runtimes->told, pid, symbols_chain(runtimes->symbols, pid));
}

void runtimes_judge_site(Runtimes *runtimes, guint64 site, StackId stack)
{
    if (!site || stack == STACK_NONE)
        return;
    StackRole role = symbols_role(runtimes->symbols, stack);
    __u64 judged = role == ROLE_WAITS ? SITE_LOCK : role == ROLE_IDLES ? SITE_IDLE : SITE_NATIVE;
    __u64 mark = tracer_site_mark(site);
    __u64 *slot = &runtimes->told->sites[mark >> (64 - TRACER_SITE_BITS)];
    /* Two paths may meet at one site. It is then a lock's. */
    if (*slot != (mark | judged) && (judged == SITE_LOCK || (*slot & ~TRACER_SITE_ROLE) != mark))
        *slot = mark | judged;
}

void runtimes_add_chain(Runtimes *runtimes, const struct record_chain *record)
{
    g_hash_table_insert(runtimes->chains, GUINT_TO_POINTER(record->tid),
                        g_memdup2(record, sizeof *record));
}

struct record_chain *runtimes_take_chain(Runtimes *runtimes, const struct record_stack *stack)
{
    gpointer key = GUINT_TO_POINTER(stack->thread.tid);
    struct record_chain *record = g_hash_table_lookup(runtimes->chains, key);
    if (!record || record->at_ns != stack->at_ns)
        return NULL;
    g_hash_table_steal(runtimes->chains, key);
    return record;
}
