#include "collect/bpf/runtimes.h"

#include <bpf/bpf.h>

struct Runtimes {
    Symbols *symbols;
    struct tracer_globals *globals;
    const struct bpf_map *recipes, *sites;
    GHashTable *roots;  /* pid -> the root of the recipe that the probes have */
    GHashTable *chains; /* tid -> struct record_chain */
};

Runtimes *runtimes_new(const struct bpf_object *object, struct tracer_globals *globals,
                       Symbols *symbols)
{
    Runtimes *runtimes = g_new(Runtimes, 1);
    *runtimes = (Runtimes){.symbols = symbols,
                           .globals = globals,
                           .recipes = bpf_object__find_map_by_name(object, "recipes"),
                           .sites = bpf_object__find_map_by_name(object, "sites"),
                           .roots = g_hash_table_new(NULL, NULL),
                           .chains = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    return runtimes;
}

void runtimes_free(Runtimes *runtimes)
{
    g_hash_table_unref(runtimes->roots);
    g_hash_table_unref(runtimes->chains);
    g_free(runtimes);
}

void runtimes_look(Runtimes *runtimes, int pid)
{
    const struct chain_recipe *recipe = symbols_chain(runtimes->symbols, pid);
    gpointer key = GINT_TO_POINTER(pid), root = GSIZE_TO_POINTER(recipe ? recipe->root : 0), told;
    gboolean has_one = g_hash_table_lookup_extended(runtimes->roots, key, NULL, &told);
    if (recipe && (!has_one || told != root)) {
        bpf_map_update_elem(bpf_map__fd(runtimes->recipes), &pid, recipe, BPF_ANY);
        runtimes->globals->has_recipes = TRUE;
        g_hash_table_insert(runtimes->roots, key, root);
    } else if (!recipe && has_one) {
        bpf_map_delete_elem(bpf_map__fd(runtimes->recipes), &pid);
        g_hash_table_remove(runtimes->roots, key);
    }
}

void runtimes_judge_site(Runtimes *runtimes, guint64 site, StackId stack)
{
    if (!site || stack == STACK_NONE)
        return;
    StackRole role = symbols_role(runtimes->symbols, stack);
    __u32 judged = role == ROLE_WAITS ? SITE_LOCK : role == ROLE_IDLES ? SITE_IDLE : SITE_NATIVE;
    /* Two paths may meet at one site. It is then a lock's. */
    bpf_map_update_elem(bpf_map__fd(runtimes->sites), &site, &judged,
                        judged == SITE_LOCK ? BPF_ANY : BPF_NOEXIST);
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
