#include "runtimes/rules.h"

#include "runtimes/runtime.h"

#include <fnmatch.h>
#include <string.h>

extern const Runtime runtime_cpython, runtime_allocators, runtime_abseil, runtime_parking_lot,
    runtime_rust, runtime_innodb, runtime_openmp, runtime_tbb, runtime_hotspot, runtime_go,
    runtime_libc, runtime_musl, runtime_postgresql;

/* Allocators come early, since any other runtime may call them, and libc last. */
const Runtime *const runtime_table[] = {&runtime_cpython,    &runtime_allocators,
                                        &runtime_abseil,     &runtime_parking_lot,
                                        &runtime_rust,       &runtime_innodb,
                                        &runtime_openmp,     &runtime_tbb,
                                        &runtime_hotspot,    &runtime_go,
                                        &runtime_postgresql, &runtime_libc,
                                        &runtime_musl,       NULL};

struct RuleCache {
    GPtrArray *rules;    /* const LockRule, of all runtimes in order */
    GHashTable *matches; /* interned function -> index of its first rule */
};

RuleCache *rules_new(void)
{
    RuleCache *cache = g_new0(RuleCache, 1);
    cache->rules = g_ptr_array_new();
    for (const Runtime *const *runtime = runtime_table; *runtime; runtime++)
        for (const LockRule *rule = (*runtime)->rules; rule && rule->functions; rule++)
            g_ptr_array_add(cache->rules, (gpointer)rule);
    cache->matches = g_hash_table_new(NULL, NULL);
    return cache;
}

void rules_free(RuleCache *cache)
{
    g_ptr_array_unref(cache->rules);
    g_hash_table_unref(cache->matches);
    g_free(cache);
}

static gboolean matches_any(const char *globs, const char *text)
{
    g_autofree char *rest = g_strdup(globs);
    for (char *next = rest; next;) {
        const char *glob = strsep(&next, "|");
        if ((*text != '/' || strchr(glob, '/')) && fnmatch(glob, text, 0) == 0)
            return TRUE;
    }
    return FALSE;
}

/* glibc has many names for one function: malloc, __libc_malloc, __GI___libc_malloc. */
static const char *without_decoration(const char *function)
{
    if (g_str_has_prefix(function, "__GI_"))
        function += strlen("__GI_");
    return function + strspn(function, "_");
}

static guint first_rule_for(RuleCache *cache, const char *function)
{
    gpointer known;
    if (g_hash_table_lookup_extended(cache->matches, function, NULL, &known))
        return GPOINTER_TO_UINT(known);
    guint i = 0;
    while (i < cache->rules->len && !matches_any(((LockRule *)cache->rules->pdata[i])->functions,
                                                 without_decoration(function)))
        i++;
    g_hash_table_insert(cache->matches, (gpointer)function, GUINT_TO_POINTER(i));
    return i;
}

const LockRule *rules_match(RuleCache *cache, const Stack *stack, int callsite)
{
    guint best = cache->rules->len, end = callsite < 0 ? stack->depth_frames : (guint)callsite;
    for (guint i = 0; i < end; i++) {
        const Frame *frame = &stack->frames[i];
        if (frame->function && !frame->language)
            best = MIN(best, first_rule_for(cache, frame->function));
        if (frame->module && !frame->language && frame->module[0] == '/')
            best = MIN(best, first_rule_for(cache, frame->module));
    }
    return best < cache->rules->len ? cache->rules->pdata[best] : NULL;
}

gboolean rules_is_machinery(const Stack *stack, const Frame *frame)
{
    const char *language = frame->language;
    for (guint i = 0; !language && i < stack->depth_frames; i++)
        language = stack->frames[i].language;
    for (const Runtime *const *runtime = runtime_table; language && *runtime; runtime++)
        if (g_strcmp0(language, (*runtime)->language) == 0)
            return (*runtime)->is_machinery(stack, frame);
    return FALSE;
}

gboolean runtime_has_module(const Runtime *runtime, const char *path)
{
    const char *slash = strrchr(path, '/');
    return runtime->modules && matches_any(runtime->modules, slash ? slash + 1 : path);
}

const char *rules_of_module(const char *path)
{
    /* Debian keeps musl's libc.so in a directory of its own. */
    if (g_str_has_suffix(path, "-musl/libc.so"))
        return runtime_musl.name;
    for (const Runtime *const *runtime = runtime_table; *runtime; runtime++)
        if (runtime_has_module(*runtime, path))
            return (*runtime)->name;
    return NULL;
}

const char *rules_caveat(const char *name)
{
    for (const Runtime *const *runtime = runtime_table; *runtime; runtime++)
        if (g_strcmp0(name, (*runtime)->name) == 0)
            return (*runtime)->caveat;
    return NULL;
}
