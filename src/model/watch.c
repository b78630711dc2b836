#include "model/watch.h"

static void clear_watched(gpointer watched)
{
    stack_unref(((Watched *)watched)->stack);
}

GArray *watch_new_hits(void)
{
    GArray *hits = g_array_new(FALSE, TRUE, sizeof(Watched));
    g_array_set_clear_func(hits, clear_watched);
    return hits;
}

WatchedLock *watch_new(int pid, guint64 word)
{
    WatchedLock *lock = g_new(WatchedLock, 1);
    *lock = (WatchedLock){.pid = pid, .word = word, .hits = watch_new_hits()};
    return lock;
}

void watch_free(WatchedLock *lock)
{
    g_array_unref(lock->hits);
    g_free(lock);
}

static int compare_by_hits(gconstpointer left, gconstpointer right)
{
    const Watched *a = left, *b = right;
    return (a->hits < b->hits) - (a->hits > b->hits);
}

void watch_add_hits(GArray *watched, int tid, Stack *stack, gint64 hits)
{
    guint i = 0;
    for (; i < watched->len; i++) {
        const Watched *known = &g_array_index(watched, Watched, i);
        if (known->tid == tid && stack_equal(known->stack, stack))
            break;
    }
    if (i == watched->len) {
        Watched added = {.tid = tid, .stack = stack_ref(stack)};
        g_array_append_val(watched, added);
    }
    g_array_index(watched, Watched, i).hits += hits;
    g_array_sort(watched, compare_by_hits);
}
