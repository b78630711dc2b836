#include "collect/watch/thread_choice.h"

#include "base/clock.h"
#include "base/intern.h"
#include "os/task.h"

#define ACTIVITY_WINDOW_US 30000
#define CROWD_GAP_NS (200 * NS_PER_MS) /* between listings of thousands of threads */
#define NAMES_SHOWN 3

typedef enum {
    RANK_IDLE = 1,
    RANK_EARLIER, /* has run for longer than starting takes */
    RANK_NEW,
    RANK_ACTIVE,
    RANK_AT_LOCK,
} Rank;

#define STARTING_NS NS_PER_MS

struct ThreadChoice {
    const Job *job;
    GHashTable *ranks; /* tid -> Rank, for every thread seen */
    GArray *chosen, *left_out;
    gboolean ranked, saw_new;
    gint64 listed_ns;
};

ThreadChoice *thread_choice_new(const Job *job)
{
    ThreadChoice *choice = g_new(ThreadChoice, 1);
    *choice = (ThreadChoice){.job = job,
                             .ranks = g_hash_table_new(NULL, NULL),
                             .left_out = g_array_new(FALSE, FALSE, sizeof(int))};
    return choice;
}

static void set_rank(ThreadChoice *choice, int tid, Rank rank)
{
    g_hash_table_insert(choice->ranks, GINT_TO_POINTER(tid), GINT_TO_POINTER(rank));
}

static gint64 running_ns(int pid, int tid)
{
    TaskSchedstat sums;
    return task_read_schedstat(pid, tid, &sums) ? sums.running_ns : 0;
}

static void rank_threads(ThreadChoice *choice, const GArray *tids)
{
    const Job *job = choice->job;
    g_autofree gint64 *before_ns = g_new(gint64, tids->len);
    for (guint i = 0; i < tids->len; i++)
        before_ns[i] = running_ns(job->pid, g_array_index(tids, int, i));
    g_usleep(ACTIVITY_WINDOW_US);
    for (guint i = 0; i < tids->len; i++) {
        int tid = g_array_index(tids, int, i);
        set_rank(choice, tid,
                 running_ns(job->pid, tid) > before_ns[i] ? RANK_ACTIVE
                 : before_ns[i] > STARTING_NS             ? RANK_EARLIER
                                                          : RANK_IDLE);
    }
    for (guint i = 0; i < job->locks->len; i++) {
        const WatchedLock *lock = job->locks->pdata[i];
        Resource key = {lock->spins ? RESOURCE_SPIN : RESOURCE_FUTEX, lock->pid, lock->word};
        const Tally *tally = g_hash_table_lookup(job->capture->tallies, &key);
        for (Side side = 0; tally && side < SIDE_COUNT; side++) {
            g_autoptr(GList) shares =
                tally->shares[side] ? g_hash_table_get_keys(tally->shares[side]) : NULL;
            for (const GList *share = shares; share; share = share->next)
                set_rank(choice, ((const Share *)share->data)->tid, RANK_AT_LOCK);
        }
    }
    choice->ranked = TRUE;
}

/* For keys of a table of numbers: the greatest first. */
static int compare_values(gconstpointer a, gconstpointer b, gpointer table)
{
    return GPOINTER_TO_INT(g_hash_table_lookup(table, b)) -
           GPOINTER_TO_INT(g_hash_table_lookup(table, a));
}

static int compare_ranks(gconstpointer a, gconstpointer b, gpointer ranks)
{
    return compare_values(GINT_TO_POINTER(*(const int *)a), GINT_TO_POINTER(*(const int *)b),
                          ranks);
}

const GArray *thread_choice_update(ThreadChoice *choice, guint limit)
{
    if (choice->left_out->len && choice->chosen->len == limit &&
        clock_now_ns() - choice->listed_ns < CROWD_GAP_NS)
        return choice->chosen;
    GArray *tids = task_list(choice->job->pid);
    for (guint i = 0; i < tids->len; i++) {
        int tid = g_array_index(tids, int, i);
        if (!g_hash_table_contains(choice->ranks, GINT_TO_POINTER(tid))) {
            choice->saw_new |= choice->chosen != NULL;
            set_rank(choice, tid, RANK_NEW);
        }
    }
    if (tids->len > limit) {
        if (!choice->ranked)
            rank_threads(choice, tids);
        g_array_sort_with_data(tids, compare_ranks, choice->ranks);
        g_array_set_size(choice->left_out, 0);
        g_array_append_vals(choice->left_out, &g_array_index(tids, int, limit), tids->len - limit);
        g_array_set_size(tids, limit);
    }
    if (choice->chosen)
        g_array_unref(choice->chosen);
    choice->listed_ns = clock_now_ns();
    return choice->chosen = tids;
}

gboolean thread_choice_saw_new(const ThreadChoice *choice)
{
    return choice->saw_new;
}

/* The threads of a pool count as one name, without their numbers. */
static void note_left_out(const ThreadChoice *choice)
{
    g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);
    guint active = 0;
    for (guint i = 0; i < choice->left_out->len; i++) {
        int tid = g_array_index(choice->left_out, int, i);
        active +=
            GPOINTER_TO_INT(g_hash_table_lookup(choice->ranks, GINT_TO_POINTER(tid))) >= RANK_NEW;
        TaskStat stat;
        if (!task_read_stat(choice->job->pid, tid, &stat))
            continue;
        for (gsize end = strlen(stat.name);
             end > 1 && strchr("0123456789-_#:/] ", stat.name[end - 1]);)
            stat.name[--end] = '\0';
        gpointer name = (gpointer)intern_text(stat.name);
        g_hash_table_insert(
            counts, name, GINT_TO_POINTER(GPOINTER_TO_INT(g_hash_table_lookup(counts, name)) + 1));
    }
    g_autoptr(GList) names =
        g_list_sort_with_data(g_hash_table_get_keys(counts), compare_values, counts);
    g_autoptr(GString) text = g_string_new(NULL);
    const GList *name = names;
    for (int shown = 0; name && shown < NAMES_SHOWN; name = name->next, shown++)
        g_string_append_printf(text, "%s%d %s", shown ? ", " : ": ",
                               GPOINTER_TO_INT(g_hash_table_lookup(counts, name->data)),
                               (const char *)name->data);
    capture_note(choice->job->capture,
                 "The watch left out %u of %u threads (%u of them active)%s%s.",
                 choice->left_out->len, choice->left_out->len + choice->chosen->len, active,
                 text->str, name ? " and others" : "");
}

void thread_choice_free(ThreadChoice *choice)
{
    if (choice->left_out->len)
        note_left_out(choice);
    g_clear_pointer(&choice->chosen, g_array_unref);
    g_array_unref(choice->left_out);
    g_hash_table_unref(choice->ranks);
    g_free(choice);
}
