#include "render/diff/comparison.h"

#include "base/clock.h"
#include "base/intern.h"
#include "render/view.h"

#include <math.h>

#define NAMESAKE_SHARE 0.9 /* a set goes by one lock's name if that lock is this much of it */
#define SAME_WITHIN_SHARE 0.1
#define TELLING_SITE_SHARE 0.1 /* of a lock's waiting */

/* Matching joins these into sets, each of which becomes a Change. */
typedef struct Member {
    const Lock *lock;
    Era era;
    struct Member *parent; /* NULL for the one that stands for its set */
    Change change;
    double heaviest_ns_per_s, namesake_ns_per_s; /* of its set */
} Member;

static Member *root_of(Member *member)
{
    while (member->parent)
        member = member->parent;
    return member;
}

static void join(Member *member, Member *other)
{
    if (root_of(member) != root_of(other))
        root_of(member)->parent = root_of(other);
}

/* Joins the first member that had this key. */
static void join_by(GHashTable *firsts, const char *key, Member *member)
{
    Member *first = g_hash_table_lookup(firsts, key);
    if (first)
        join(member, first);
    else
        g_hash_table_insert(firsts, (gpointer)key, member);
}

/* The innermost of the application's functions that has a name: offsets change between builds. */
static const char *site_of(const Stack *stack)
{
    guint first = view_first_frame(stack);
    for (guint i = first; i < view_end_frame(stack); i++)
        if (stack->frames[i].function && stack->frames[i].module == stack->frames[first].module)
            return stack->frames[i].function;
    return stack->depth_frames ? stack_frame_label(&stack->frames[first]) : NULL;
}

/* Which of a lock's sites is the heaviest changes from run to run, so all large ones count. */
static GPtrArray *telling_sites(const Lock *lock)
{
    GPtrArray *sites = g_ptr_array_new();
    for (guint i = 0; i < lock->waiters->len; i++) {
        const Site *waiter = lock->waiters->pdata[i];
        if (sites->len && waiter->weight_ns < TELLING_SITE_SHARE * lock->wait_ns)
            break;
        const char *site = site_of(waiter->stack);
        if (site)
            g_ptr_array_add(sites, (gpointer)site);
    }
    return sites;
}

static gboolean is_named(const Lock *lock)
{
    return lock->name && !lock->name_guessed;
}

/* shards[3].mu, table+0x40 and "malloc arena 2", with * for their numbers. */
static const char *family_of(const char *name)
{
    g_autoptr(GString) family = g_string_new(NULL);
    while (*name) {
        if (g_str_has_prefix(name, " (") && g_ascii_isdigit(name[2]))
            break; /* it only tells namesakes apart */
        char c = *name++;
        g_string_append_c(family, c);
        if (strchr("[+ ", c) && g_ascii_isdigit(*name)) {
            name += strspn(name, "0123456789abcdefx");
            g_string_append_c(family, '*');
        }
    }
    return intern_text(family->str);
}

static void match_named(GHashTable *firsts, Member *member)
{
    const Lock *lock = member->lock;
    join_by(firsts, intern_printf("name %s", lock->name), member);
    g_autoptr(GPtrArray) sites = telling_sites(lock);
    for (guint i = 0; i < sites->len; i++) {
        join_by(firsts, intern_printf("family %p %s", sites->pdata[i], family_of(lock->name)),
                member);
        const char *key = intern_printf("named at %p %d", sites->pdata[i], lock->kind);
        if (!g_hash_table_contains(firsts, key))
            g_hash_table_insert(firsts, (gpointer)key, member);
    }
}

/* A lock on the heap has its name only in a run that watched it, so one without a name takes that
 * of a lock at its call site. It takes one at most: two names are two locks. */
static void match_unnamed(GHashTable *firsts, Member *member)
{
    const Lock *lock = member->lock;
    g_autoptr(GPtrArray) sites = telling_sites(lock);
    for (guint i = 0; i < sites->len; i++) {
        Member *named = g_hash_table_lookup(
            firsts, intern_printf("named at %p %d", sites->pdata[i], lock->kind));
        if (named) {
            join(member, named);
            return;
        }
    }
    for (guint i = 0; i < sites->len; i++)
        join_by(firsts, intern_printf("site %p", sites->pdata[i]), member);
    if (!sites->len)
        join_by(firsts, intern_printf("label %s", view_lock_name(lock)), member);
}

static double per_second(gint64 wait_ns, const Report *report)
{
    return (double)wait_ns * NS_PER_S / report->duration_ns;
}

static void count_in_set(Member *member, const Report *report)
{
    const Lock *lock = member->lock;
    Member *root = root_of(member);
    Change *change = &root->change;
    double wait_ns_per_s = per_second(lock->wait_ns, report);
    change->locks[member->era]++;
    change->estimated[member->era] |= *view_about(report, lock) != '\0';
    change->wait_ns_per_s[member->era] += wait_ns_per_s;

    int better_name = change->name ? change->name_guessed - !is_named(lock) : 1;
    if (better_name < 0 || (!better_name && wait_ns_per_s <= root->heaviest_ns_per_s))
        return;
    g_autoptr(GPtrArray) sites = telling_sites(lock);
    root->heaviest_ns_per_s = wait_ns_per_s;
    change->name = view_lock_name(lock);
    change->name_guessed = !is_named(lock);
    change->kind = lock->kind;
    change->site = sites->len ? sites->pdata[0] : NULL;
}

static double growth_of(const Change *change)
{
    return change->wait_ns_per_s[AFTER] - change->wait_ns_per_s[BEFORE];
}

static Direction trend_of(const Change *change)
{
    double growth = growth_of(change);
    if (fabs(growth) <=
        MAX(COMPARISON_NEGLIGIBLE_NS_PER_S, SAME_WITHIN_SHARE * change->wait_ns_per_s[BEFORE]))
        return DIRECTION_SAME;
    return growth > 0 ? DIRECTION_WORSE : DIRECTION_BETTER;
}

static int compare_changes(gconstpointer a, gconstpointer b)
{
    double left = fabs(growth_of(a)), right = fabs(growth_of(b));
    return (left < right) - (left > right);
}

static void match(Comparison *comparison)
{
    g_autoptr(GArray) list = g_array_new(FALSE, FALSE, sizeof(Member));
    for (Era era = 0; era < ERA_COUNT; era++)
        for (guint i = 0; i < comparison->reports[era]->locks->len; i++) {
            Member member = {.lock = comparison->reports[era]->locks->pdata[i], .era = era};
            g_array_append_val(list, member);
        }
    Member *members = (gpointer)list->data;

    g_autoptr(GHashTable) firsts = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < list->len; i++)
        if (is_named(members[i].lock))
            match_named(firsts, &members[i]);
    for (guint i = 0; i < list->len; i++)
        if (!is_named(members[i].lock))
            match_unnamed(firsts, &members[i]);
    for (guint i = 0; i < list->len; i++)
        count_in_set(&members[i], comparison->reports[members[i].era]);
    for (guint i = 0; i < list->len; i++) {
        Member *root = root_of(&members[i]);
        if (!is_named(members[i].lock) || members[i].lock->name == root->change.name)
            root->namesake_ns_per_s +=
                per_second(members[i].lock->wait_ns, comparison->reports[members[i].era]);
    }

    for (guint i = 0; i < list->len; i++) {
        Change change = members[i].change;
        if (members[i].parent)
            continue;
        if (members[i].namesake_ns_per_s <
            NAMESAKE_SHARE * (change.wait_ns_per_s[BEFORE] + change.wait_ns_per_s[AFTER]))
            change.name = family_of(change.name);
        change.direction = !change.locks[BEFORE]  ? DIRECTION_NEW
                           : !change.locks[AFTER] ? DIRECTION_GONE
                                                  : trend_of(&change);
        g_array_append_val(comparison->changes, change);
    }
    g_array_sort(comparison->changes, compare_changes);
}

/* Such locks would pass for new, or for gone. */
static void note_unseen(Comparison *comparison, Era era, const char *which)
{
    const GPtrArray *locks = comparison->reports[era == BEFORE ? AFTER : BEFORE]->locks;
    for (guint i = 0; i < locks->len; i++) {
        const char *kind = intern_text(lock_kind_name(((const Lock *)locks->pdata[i])->kind));
        if (g_ptr_array_find(comparison->reports[era]->unseen, kind, NULL))
            report_say(comparison->notes, "The %s trace could not see waits of the kind %s.", which,
                       kind);
    }
}

static void add_notes(Comparison *comparison)
{
    const Report *before = comparison->reports[BEFORE], *after = comparison->reports[AFTER];
    GPtrArray *notes = comparison->notes;
    if (before->command != after->command)
        report_say(notes, "The reports are of programs with different names.");
    if (before->tracer != after->tracer)
        report_say(notes,
                   "The reports are from different tracers, which slow a program unequally.");
    for (Era era = 0; era < ERA_COUNT; era++) {
        const Report *report = comparison->reports[era];
        const char *which = era == BEFORE ? "first" : "second";
        if (report->totals_estimated)
            report_say(notes, "The %s report's figures are estimates.", which);
        note_unseen(comparison, era, which);
        if (report->quality.lost_events > 0)
            report_say(notes, "The %s trace lost events, so its totals are too low.", which);
        if (report->time.running_ns > 0 && report->time.runnable_ns > report->time.running_ns)
            report_say(notes,
                       "Threads spent longer queued for a CPU than running. Waiting for locks then "
                       "follows the machine's load, and can hide a change in the code.");
        if (report->hangs->len)
            report_say(notes, "The %s report has a deadlock or a long hold.", which);
        if (report->other.wait_ns > SAME_WITHIN_SHARE * report_wait_ns(report))
            report_say(notes,
                       "Much of the %s report's waiting is for locks that it does not list. They "
                       "are in the total, but in no row.",
                       which);
    }
}

Comparison *comparison_new(const Report *before, const Report *after)
{
    Comparison *comparison = g_new0(Comparison, 1);
    comparison->reports[BEFORE] = before;
    comparison->reports[AFTER] = after;
    comparison->changes = g_array_new(FALSE, FALSE, sizeof(Change));
    comparison->notes = g_ptr_array_new();
    for (Era era = 0; era < ERA_COUNT; era++) {
        const Report *report = comparison->reports[era];
        comparison->total.locks[era] = report->locks->len + MAX(report->other.locks, 0);
        comparison->total.wait_ns_per_s[era] = per_second(report_wait_ns(report), report);
    }
    comparison->total.direction = trend_of(&comparison->total);
    match(comparison);
    add_notes(comparison);
    return comparison;
}

void comparison_free(Comparison *comparison)
{
    if (!comparison)
        return;
    g_array_unref(comparison->changes);
    g_ptr_array_unref(comparison->notes);
    g_free(comparison);
}

gboolean comparison_exceeds(const Comparison *comparison, double percent)
{
    const Change *total = &comparison->total;
    return growth_of(total) >
           MAX(COMPARISON_NEGLIGIBLE_NS_PER_S, total->wait_ns_per_s[BEFORE] * percent / 100);
}
