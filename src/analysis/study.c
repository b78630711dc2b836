#include "analysis/study.h"

#include "base/intern.h"
#include "model/callsite.h"

static const Tally empty_tally;

static void free_word(gpointer data)
{
    Word *word = data;
    g_clear_pointer(&word->open, g_ptr_array_unref);
    g_clear_pointer(&word->rows, g_ptr_array_unref);
    g_free(word);
}

static Word *add_word(Study *study, FutexKey key, const Tally *tally)
{
    Word *word = g_new0(Word, 1);
    *word = (Word){.key = key, .tally = tally, .call = tally->call};
    word->wait_ns = tally->counts.wait_ns;
    g_hash_table_insert(study->words, &word->key, word);
    return word;
}

static const Trail *heaviest_waiter(Study *study, const Tally *tally)
{
    if (!tally->shares[SIDE_WAITERS])
        return NULL;
    const Share *share, *best = NULL;
    GHashTableIter shares;
    g_hash_table_iter_init(&shares, tally->shares[SIDE_WAITERS]);
    while (g_hash_table_iter_next(&shares, (gpointer *)&share, NULL))
        if (share->stack != STACK_NONE && (!best || share->weight_ns > best->weight_ns))
            best = share;
    return best ? study_trail(study, best->stack) : NULL;
}

static void add_open_wait(Study *study, const OpenWait *wait)
{
    Word *word = g_hash_table_lookup(study->words, &wait->key);
    if (!word) {
        const Tally *tally = g_hash_table_lookup(study->recording->tallies, &wait->key);
        word = add_word(study, wait->key, tally ? tally : &empty_tally);
    }
    if (!word->open)
        word->open = g_ptr_array_new();
    g_ptr_array_add(word->open, (gpointer)wait);
    word->wait_ns += study_open_ns(study, wait);
    if (!word->call.known)
        word->call = wait->call;
    if (!word->trail && wait->stack != STACK_NONE)
        word->trail = study_trail(study, wait->stack);
}

static void gather_words(Study *study)
{
    GHashTableIter tallies;
    const Tally *tally;
    g_hash_table_iter_init(&tallies, study->recording->tallies);
    while (g_hash_table_iter_next(&tallies, NULL, (gpointer *)&tally))
        if (tally->counts.waits > 0 || tally->counts.wait_ns > 0)
            add_word(study, tally->key, tally)->trail = heaviest_waiter(study, tally);
    const GArray *open = study->recording->open_waits;
    for (guint i = 0; i < open->len; i++)
        add_open_wait(study, &g_array_index(open, OpenWait, i));
}

static void find_hosts(Study *study)
{
    g_autoptr(GPtrArray) paths = symbols_module_paths(study->symbols, study->recording->pid);
    for (guint i = 0; paths && i < paths->len; i++) {
        const char *runtime = runtimes_of_module(paths->pdata[i]);
        if (runtime)
            g_hash_table_add(study->hosts, (gpointer)runtime);
    }
}

Study *study_new(const Recording *recording, Symbols *symbols)
{
    Study *study = g_new0(Study, 1);
    study->recording = recording;
    study->symbols = symbols;
    study->duration_ns = study->slot_ns = UNKNOWN;
    if (recording->start_ns != UNKNOWN && recording->end_ns >= recording->start_ns) {
        study->duration_ns = recording->end_ns - recording->start_ns;
        study->slot_ns = recording->slot_ns;
        while ((study->duration_ns - 1) / study->slot_ns >= RECORDING_SLOTS)
            study->slot_ns *= 2;
    }
    study->runtimes = runtimes_new();
    study->trails = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    study->hosts = g_hash_table_new(g_str_hash, g_str_equal);
    study->words = g_hash_table_new_full(futex_key_hash, futex_key_equal, NULL, free_word);
    study->woken = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
    study->thread_words = g_ptr_array_new();
    find_hosts(study);
    gather_words(study);
    return study;
}

void study_free(Study *study)
{
    if (!study)
        return;
    g_clear_pointer(&study->rows, g_hash_table_unref);
    g_hash_table_unref(study->woken);
    g_ptr_array_unref(study->thread_words);
    g_hash_table_unref(study->words);
    g_hash_table_unref(study->hosts);
    g_hash_table_unref(study->trails);
    runtimes_free(study->runtimes);
    g_free(study);
}

/* musl exports the same names as glibc. These are its own, and show it in a static program. */
static gboolean is_musl_frame(const Frame *frame)
{
    static const char *const names[] = {"sccp",
                                        "__cp_end",
                                        "__cp_begin",
                                        "__syscall_cp_asm",
                                        "__syscall_cp_c",
                                        "__timedwait",
                                        "__timedwait_cp",
                                        "__futex4_cp",
                                        NULL};
    return frame->function && g_strv_contains(names, frame->function);
}

const Trail *study_trail(Study *study, StackId id)
{
    Trail *trail = g_hash_table_lookup(study->trails, GUINT_TO_POINTER(id));
    if (trail)
        return trail;
    trail = g_new0(Trail, 1);
    g_hash_table_insert(study->trails, GUINT_TO_POINTER(id), trail);
    trail->stack = symbols_name(study->symbols, id);
    int callsite = callsite_index(trail->stack);
    trail->rule = runtimes_match(study->runtimes, trail->stack, callsite);
    if (callsite >= 0) {
        trail->frame = &trail->stack->frames[callsite];
        trail->place = intern_printf("%s:%d", stack_frame_label(trail->frame), trail->frame->line);
    }
    if (trail->rule)
        g_hash_table_add(study->hosts, (gpointer)trail->rule->runtime);
    if (trail->stack->depth_frames && is_musl_frame(&trail->stack->frames[0]))
        g_hash_table_add(study->hosts, "musl");
    return trail;
}

gboolean study_has_host(const Study *study, const char *runtime)
{
    return g_hash_table_contains(study->hosts, runtime);
}

gint64 study_open_ns(const Study *study, const OpenWait *wait)
{
    if (study->duration_ns == UNKNOWN)
        return 0;
    return CLAMP(study->recording->end_ns - wait->start_ns, 0, study->duration_ns);
}

double study_sampled_ns(const Tally *tally, Side side)
{
    if (!tally->shares[side])
        return 0;
    double total_ns = 0;
    const Share *share;
    GHashTableIter shares;
    g_hash_table_iter_init(&shares, tally->shares[side]);
    while (g_hash_table_iter_next(&shares, (gpointer *)&share, NULL))
        total_ns += share->weight_ns;
    return total_ns;
}
