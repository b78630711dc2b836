#include "model/recording.h"

#include "base/clock.h"
#include "base/intern.h"

#define MAX_ACTIVITIES 64

static void free_tally(gpointer data)
{
    Tally *tally = data;
    for (Side side = 0; side < SIDE_COUNT; side++) {
        g_clear_pointer(&tally->shares[side], g_hash_table_unref);
        g_clear_pointer(&tally->longest[side], g_array_unref);
    }
    g_clear_pointer(&tally->activities, g_array_unref);
    g_free(tally->nearby);
    g_free(tally->timeline_ns);
    g_free(tally);
}

Recording *recording_new(void)
{
    Recording *recording = g_new0(Recording, 1);
    recording->start_ns = recording->end_ns = UNKNOWN;
    recording->has_waits = TRUE;
    recording->tallies = g_hash_table_new_full(futex_key_hash, futex_key_equal, NULL, free_tally);
    recording->open_waits = g_array_new(FALSE, FALSE, sizeof(OpenWait));
    recording->threads = g_hash_table_new(NULL, NULL);
    recording->notes = g_ptr_array_new();
    recording->slot_ns = 5 * NS_PER_MS;
    return recording;
}

void recording_free(Recording *recording)
{
    if (!recording)
        return;
    g_hash_table_unref(recording->tallies);
    g_array_unref(recording->open_waits);
    g_hash_table_unref(recording->threads);
    g_ptr_array_unref(recording->notes);
    g_free(recording);
}

void recording_fold(Recording *recording, FutexKey key)
{
    Tally *tally = g_hash_table_lookup(recording->tallies, &key);
    if (!tally)
        return;
    recording->other.futexes += tally->counts.waits > 0 || tally->counts.wait_ns > 0;
    recording->other.waits += tally->counts.waits;
    recording->other.wait_ns += tally->counts.wait_ns;
    for (Side side = 0; side < SIDE_COUNT; side++)
        if (tally->shares[side])
            recording->share_count -= g_hash_table_size(tally->shares[side]);
    g_hash_table_remove(recording->tallies, &key);
}

static int compare_by_wait(gconstpointer left, gconstpointer right)
{
    const Tally *a = left, *b = right;
    return (a->counts.wait_ns > b->counts.wait_ns) - (a->counts.wait_ns < b->counts.wait_ns);
}

static void fold_smallest(Recording *recording)
{
    g_autoptr(GList) tallies =
        g_list_sort(g_hash_table_get_values(recording->tallies), compare_by_wait);
    GList *next = tallies;
    for (guint i = 0; i < RECORDING_MAX_FUTEXES / 2; i++, next = next->next)
        recording_fold(recording, ((Tally *)next->data)->key);
}

Tally *recording_tally(Recording *recording, FutexKey key)
{
    Tally *tally = g_hash_table_lookup(recording->tallies, &key);
    if (tally)
        return tally;
    if (g_hash_table_size(recording->tallies) >= RECORDING_MAX_FUTEXES)
        fold_smallest(recording);
    tally = g_new0(Tally, 1);
    tally->key = key;
    g_hash_table_insert(recording->tallies, &tally->key, tally);
    return tally;
}

void recording_move_to(Recording *recording, int pid)
{
    g_autoptr(GList) tallies = g_hash_table_get_values(recording->tallies);
    g_hash_table_steal_all(recording->tallies);
    for (const GList *next = tallies; next; next = next->next) {
        Tally *tally = next->data;
        tally->key.pid = pid;
        g_hash_table_replace(recording->tallies, &tally->key, tally);
    }
    for (guint i = 0; i < recording->open_waits->len; i++)
        g_array_index(recording->open_waits, OpenWait, i).key.pid = pid;
    recording->pid = pid;
}

void recording_add_wait(Tally *tally, gint64 wait_ns)
{
    tally->counts.waits++;
    tally->counts.wait_ns += wait_ns;
    tally->counts.max_wait_ns = MAX(tally->counts.max_wait_ns, wait_ns);
    histogram_add(&tally->counts.histogram, wait_ns);
}

static guint hash_share(gconstpointer data)
{
    const Share *share = data;
    return share->stack * 65599u + share->tid;
}

static gboolean shares_equal(gconstpointer left, gconstpointer right)
{
    const Share *a = left, *b = right;
    return a->stack == b->stack && a->tid == b->tid;
}

static gboolean is_lighter(gpointer share, G_GNUC_UNUSED gpointer value, gpointer limit_ns)
{
    return ((Share *)share)->weight_ns < *(gint64 *)limit_ns;
}

/* Totals come from the counts, so this only blurs the split among the least of the stacks. */
static void drop_lightest_shares(Recording *recording)
{
    for (gint64 limit_ns = NS_PER_US;
         recording->share_count > RECORDING_MAX_SHARES * 3 / 4 && limit_ns < G_MAXINT64 / 2;
         limit_ns *= 2) {
        GHashTableIter tallies;
        Tally *tally;
        g_hash_table_iter_init(&tallies, recording->tallies);
        while (g_hash_table_iter_next(&tallies, NULL, (gpointer *)&tally))
            for (Side side = 0; side < SIDE_COUNT; side++)
                if (tally->shares[side])
                    recording->share_count -=
                        g_hash_table_foreach_remove(tally->shares[side], is_lighter, &limit_ns);
    }
    recording_note(recording,
                   "More than %d distinct stacks were sampled; the lightest were "
                   "dropped. The totals are not affected.",
                   RECORDING_MAX_SHARES);
}

static void add_share(Recording *recording, GHashTable **shares, const Sample *sample)
{
    if (recording->share_count >= RECORDING_MAX_SHARES)
        drop_lightest_shares(recording);
    if (!*shares)
        *shares = g_hash_table_new_full(hash_share, shares_equal, g_free, NULL);
    Share wanted = {.tid = sample->span.tid, .stack = sample->span.stack};
    Share *share = g_hash_table_lookup(*shares, &wanted);
    if (!share) {
        share = g_memdup2(&wanted, sizeof wanted);
        g_hash_table_add(*shares, share);
        recording->share_count++;
    }
    share->weight_ns += sample->weight_ns;
    share->samples++;
}

static void keep_if_long(GArray **longest, const Span *span)
{
    if (!*longest)
        *longest = g_array_new(FALSE, FALSE, sizeof(Span));
    if ((*longest)->len < RECORDING_SPANS) {
        g_array_append_val(*longest, *span);
        return;
    }
    Span *shortest = &g_array_index(*longest, Span, 0);
    for (guint i = 1; i < RECORDING_SPANS; i++) {
        Span *kept = &g_array_index(*longest, Span, i);
        if (kept->end_ns - kept->start_ns < shortest->end_ns - shortest->start_ns)
            shortest = kept;
    }
    if (span->end_ns - span->start_ns > shortest->end_ns - shortest->start_ns)
        *shortest = *span;
}

static void widen_slots(Recording *recording)
{
    GHashTableIter tallies;
    Tally *tally;
    g_hash_table_iter_init(&tallies, recording->tallies);
    while (g_hash_table_iter_next(&tallies, NULL, (gpointer *)&tally)) {
        gint64 *slots = tally->timeline_ns;
        for (guint i = 0; slots && i < RECORDING_SLOTS; i++)
            slots[i] = i < RECORDING_SLOTS / 2 ? slots[2 * i] + slots[2 * i + 1] : 0;
    }
    recording->slot_ns *= 2;
}

static void spread_over_time(Recording *recording, Tally *tally, const Sample *sample)
{
    gint64 from_ns = MAX(sample->span.start_ns - recording->start_ns, 0);
    gint64 to_ns = MAX(sample->span.end_ns - recording->start_ns, from_ns + 1);
    while ((to_ns - 1) / recording->slot_ns >= RECORDING_SLOTS)
        widen_slots(recording);
    if (!tally->timeline_ns)
        tally->timeline_ns = g_new0(gint64, RECORDING_SLOTS);
    gint64 slot_ns = recording->slot_ns;
    for (gint64 slot = from_ns / slot_ns; slot <= (to_ns - 1) / slot_ns; slot++) {
        gint64 base_ns = slot * slot_ns;
        gint64 inside_ns = MIN(to_ns - base_ns, slot_ns) - MAX(from_ns - base_ns, 0);
        tally->timeline_ns[slot] += (double)sample->weight_ns * inside_ns / (to_ns - from_ns);
    }
}

void recording_add_sample(Recording *recording, Tally *tally, const Sample *sample)
{
    add_share(recording, &tally->shares[sample->side], sample);
    if (recording->start_ns == UNKNOWN)
        return;
    if (sample->span.end_ns > sample->span.start_ns)
        keep_if_long(&tally->longest[sample->side], &sample->span);
    if (sample->side == SIDE_WAITERS)
        spread_over_time(recording, tally, sample);
}

void recording_add_activity(Tally *tally, const Activity *activity)
{
    if (!tally->activities)
        tally->activities = g_array_new(FALSE, FALSE, sizeof(Activity));
    Activity added = *activity;
    /* Past the limit, waits on further futexes add up under the null key. */
    if (tally->activities->len >= MAX_ACTIVITIES)
        added.futex = (FutexKey){0};
    for (guint i = 0; i < tally->activities->len; i++) {
        Activity *known = &g_array_index(tally->activities, Activity, i);
        if (known->state == added.state && known->syscall == added.syscall &&
            (futex_key_equal(&known->futex, &activity->futex) ||
             futex_key_equal(&known->futex, &added.futex))) {
            known->weight_ns += added.weight_ns;
            known->samples += added.samples;
            return;
        }
    }
    g_array_append_val(tally->activities, added);
}

void recording_name_thread(Recording *recording, int tid, const char *name)
{
    const char *known = g_hash_table_lookup(recording->threads, GINT_TO_POINTER(tid));
    if (g_strcmp0(known, name) != 0)
        g_hash_table_insert(recording->threads, GINT_TO_POINTER(tid), (gpointer)intern_text(name));
}

void recording_note(Recording *recording, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    const char *note = intern_text(text);
    if (!g_ptr_array_find(recording->notes, note, NULL))
        g_ptr_array_add(recording->notes, (gpointer)note);
}
