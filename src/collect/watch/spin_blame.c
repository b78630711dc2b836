#include "collect/watch/spin_blame.h"

#define ENOUGH_BLAMED 0.75

static Tally *tally_of(const Capture *capture, const WatchedLock *lock)
{
    return g_hash_table_lookup(capture->tallies, &(Resource){RESOURCE_SPIN, lock->pid, lock->word});
}

gboolean spin_blame_is_wanted(const Capture *capture, const WatchedLock *lock)
{
    const Tally *tally = lock->spins ? tally_of(capture, lock) : NULL;
    return tally && tally->shares[SIDE_WAITERS] &&
           tally->counts.blamed_ns < ENOUGH_BLAMED * tally->counts.wait_ns;
}

static guint count_waiters(const Tally *tally)
{
    g_autoptr(GHashTable) tids = g_hash_table_new(NULL, NULL);
    GHashTableIter shares;
    const Share *share;
    g_hash_table_iter_init(&shares, tally->shares[SIDE_WAITERS]);
    while (g_hash_table_iter_next(&shares, (gpointer *)&share, NULL))
        g_hash_table_add(tids, GINT_TO_POINTER(share->tid));
    return g_hash_table_size(tids);
}

void spin_blame_give(Capture *capture, const WatchedLock *lock, const GArray *holders,
                     gint64 rounds)
{
    Tally *tally = tally_of(capture, lock);
    gint64 looks = 0;
    for (guint i = 0; i < holders->len; i++)
        looks += g_array_index(holders, Share, i).samples;
    /* The watch is short, and may miss a rare long hold. So those that it saw are blamed for no
     * more than if every waiter had waited through all of them. */
    double held_ns = (double)(capture->end_ns - capture->start_ns) * looks / MAX(rounds, 1);
    gint64 blamed_ns = (gint64)MIN(held_ns * count_waiters(tally), tally->counts.wait_ns);
    if (blamed_ns <= tally->counts.blamed_ns)
        return;
    if (tally->shares[SIDE_HOLDERS])
        capture->share_count -= g_hash_table_size(tally->shares[SIDE_HOLDERS]);
    g_clear_pointer(&tally->shares[SIDE_HOLDERS], g_hash_table_unref);
    g_clear_pointer(&tally->activities, g_array_unref);
    tally->counts.blamed_ns = blamed_ns;
    for (guint i = 0; i < holders->len; i++) {
        Share share = g_array_index(holders, Share, i);
        share.weight_ns = blamed_ns / looks * share.samples;
        capture_add_share(capture, tally, SIDE_HOLDERS, &share);
    }
}
