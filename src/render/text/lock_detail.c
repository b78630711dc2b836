#include "render/text/lock_detail.h"

#include "render/units.h"
#include "render/view.h"

#define TELLING_FRAMES 3 /* stacks that begin with this many equal frames share a line */
#define MAX_LINES 4
#define MAX_BACKTRACES 3
#define MAX_MERGE_SEARCH 500
#define MIN_SHARE 0.02
#define MIN_REMAINDER_SHARE 0.005
#define BRIEF_REMAINDER_SHARE 0.25

typedef struct {
    Page *page;
    const Report *report;
    const TextRow *row;
    const char *title; /* for the next line only */
} Section;

/* Stacks that are shown as one. */
typedef struct {
    Stack *stack; /* the heaviest */
    guint common_frames;
    gint64 weight, stacks;
    gboolean borrowed;
} Merged;

static void put_title(Section *section)
{
    page_put(section->page, STYLE_PLAIN, "   %-9s  ", section->title);
    section->title = "";
}

static void put_share(Section *section, double part, double whole)
{
    put_title(section);
    g_autofree char *share = g_strconcat(section->report->shares_estimated ? "~" : "",
                                         units_share(part, whole).text, NULL);
    page_put(section->page, STYLE_PLAIN, "%*s  ", section->report->shares_estimated ? 5 : 4, share);
}

static gboolean frames_read_alike(const Frame *a, const Frame *b)
{
    return a->line == b->line && a->args == b->args &&
           (a->function ? a->function == b->function
                        : !b->function && a->module == b->module && a->offset == b->offset);
}

static int compare_merged(gconstpointer left, gconstpointer right)
{
    const Merged *a = left, *b = right;
    return (a->weight < b->weight) - (a->weight > b->weight);
}

static void clear_merged(gpointer merged)
{
    stack_unref(((Merged *)merged)->stack);
}

static GArray *new_merged_list(void)
{
    GArray *list = g_array_new(FALSE, FALSE, sizeof(Merged));
    g_array_set_clear_func(list, clear_merged);
    return list;
}

/* Adds to the first entry that begins with the same telling_frames, or makes a new one. */
static void merge(GArray *list, Merged added, guint telling_frames)
{
    guint added_frames = added.common_frames;
    for (guint i = 0; i < MIN(list->len, MAX_MERGE_SEARCH); i++) {
        Merged *known = &g_array_index(list, Merged, i);
        guint known_frames = known->common_frames, common = 0;
        while (common < MIN(known_frames, added_frames) &&
               frames_read_alike(&known->stack->frames[common], &added.stack->frames[common]))
            common++;
        if (known->borrowed == added.borrowed &&
            common >= MIN(telling_frames, MAX(known_frames, added_frames))) {
            known->common_frames = common;
            known->weight += added.weight;
            known->stacks++;
            return;
        }
    }
    added.stacks = 1;
    stack_ref(added.stack);
    g_array_append_val(list, added);
}

static void say_remainder(Section *section, gint64 part_ns, gint64 whole_ns, const char *what)
{
    double min_share = section->row->brief ? BRIEF_REMAINDER_SHARE : MIN_REMAINDER_SHARE;
    if (part_ns <= 0 || part_ns < min_share * whole_ns)
        return;
    put_share(section, part_ns, whole_ns);
    page_say(section->page, STYLE_FAINT, "%s", what);
}

/* Returns FALSE if there was no room for all of the first line's frames. */
static gboolean render_side(Section *section, Side side, const char *title)
{
    const Lock *lock = section->row->lock;
    const GPtrArray *sites = view_sites(lock, side);
    gboolean brief = section->row->brief, all = section->page->options->filtered, whole = TRUE;
    guint max_lines = all ? G_MAXUINT : brief ? 1 : 2;
    gint64 whole_ns = view_whole_ns(lock, side);

    g_autoptr(GArray) list = new_merged_list();
    for (guint i = 0; i < sites->len; i++) {
        const Site *site = sites->pdata[i];
        g_autoptr(Stack) outline = view_outline(site->stack);
        merge(list,
              (Merged){.stack = outline,
                       .common_frames = outline->depth_frames,
                       .weight = site->weight_ns,
                       .borrowed = site->borrowed},
              all ? G_MAXUINT : TELLING_FRAMES);
    }
    g_array_sort(list, compare_merged);

    section->title = title;
    gint64 rest_ns = 0, rest_stacks = 0;
    for (guint i = 0; i < list->len; i++) {
        const Merged *line = &g_array_index(list, Merged, i);
        if (i && !all && (brief || i >= MAX_LINES || line->weight < MIN_SHARE * whole_ns)) {
            rest_ns += line->weight;
            rest_stacks += line->stacks;
            continue;
        }
        put_share(section, line->weight, whole_ns);
        if (line->borrowed)
            page_put(section->page, STYLE_FAINT, "(borrowed) ");
        whole &= page_chain(section->page, line->stack, line->common_frames, max_lines) || i;
    }
    g_autofree char *rest =
        g_strdup_printf("%d more stack%s", (int)rest_stacks, units_plural(rest_stacks));
    say_remainder(section, rest_ns, whole_ns, rest);
    if (side == SIDE_HOLDERS && !section->row->idle) {
        say_remainder(section, lock->handoff_ns, whole_ns,
                      "hand-off: released, but the woken thread had yet to run");
        say_remainder(section, lock->unattributed_ns, whole_ns,
                      "unattributed: the holder is not known");
    }
    return whole;
}

static void render_holder_time(Section *section)
{
    const GArray *times = section->row->lock->holder_time;
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < MIN(times->len, MAX_LINES); i++) {
        const HolderTime *time = &g_array_index(times, HolderTime, i);
        if (time->share >= MIN_SHARE)
            g_string_append_printf(text, "%s~%s %s", text->len ? ", " : "",
                                   units_share(time->share, 1).text,
                                   view_activity(section->report, time));
    }
    if (!text->len)
        return;
    section->title = "Holder";
    put_title(section);
    page_say(section->page, STYLE_PLAIN, "%s", text->str);
}

static void render_watched(Section *section)
{
    const Lock *lock = section->row->lock;
    if (!lock->watched->len && !lock->watch_note)
        return;
    g_autoptr(GArray) list = new_merged_list();
    gint64 hits = 0;
    for (guint i = 0; i < lock->watched->len; i++) {
        const Watched *watched = &g_array_index(lock->watched, Watched, i);
        merge(list,
              (Merged){.stack = watched->stack,
                       .common_frames = view_end_frame(watched->stack),
                       .weight = watched->hits},
              G_MAXUINT);
        hits += watched->hits;
    }
    g_array_sort(list, compare_merged);
    gboolean all = section->page->options->filtered;
    guint shown = all ? list->len : MIN(list->len, section->row->brief ? 1 : MAX_BACKTRACES);

    g_autoptr(GString) text = g_string_new(NULL);
    if (hits)
        g_string_printf(text, "%s hit%s", units_count(hits).text, units_plural(hits));
    if (shown < list->len)
        g_string_append_printf(text, " in %u stacks", list->len);
    if (lock->watch_note)
        g_string_append_printf(text, "%s%s", hits ? "; " : "", lock->watch_note);
    section->title = "Watched";
    put_title(section);
    page_say(section->page, STYLE_PLAIN, "%s", text->str);

    for (guint i = 0; i < shown; i++) {
        const Merged *line = &g_array_index(list, Merged, i);
        page_put(section->page, STYLE_PLAIN, "%7sx  ", units_count(line->weight).text);
        g_autoptr(Stack) outline = view_outline(line->stack);
        if (section->row->brief)
            page_chain(section->page, outline, G_MAXUINT, 1);
        else
            page_backtrace(section->page, line->stack,
                           i && !all ? view_first_frame(line->stack) + TELLING_FRAMES : G_MAXUINT);
    }
}

static void render_heaviest(Section *section, const GPtrArray *sites, const char *title)
{
    page_put(section->page, STYLE_PLAIN, "   %s", title);
    page_end_line(section->page);
    page_put(section->page, STYLE_PLAIN, "%10s", "");
    page_backtrace(section->page, ((const Site *)sites->pdata[0])->stack, G_MAXUINT);
}

static void render_heading(Page *page, const Report *report, const TextRow *row)
{
    const Lock *lock = row->lock;
    g_autoptr(GString) facts = g_string_new(NULL);
    if (lock->address && lock->name)
        g_string_printf(facts, " at 0x%" G_GINT64_MODIFIER "x", lock->address);
    if (lock->pid > 0 && lock->pid != report->pid)
        g_string_append_printf(facts, " in pid %d", lock->pid);
    if (lock->members > 1)
        g_string_append_printf(facts, ", the sum of %s", units_count(lock->members).text);
    if (lock->name_guessed)
        g_string_append(facts, " (name guessed)");

    page_put(page, STYLE_STRONG, "%s ", row->label);
    g_autofree char *name = units_shorten(view_lock_name(lock), page->width_columns - page->column);
    page_put(page, STYLE_STRONG, "%s", name);
    if (facts->len && page->column + facts->len > page->width_columns) {
        page_end_line(page);
        page_put(page, STYLE_PLAIN, "  ");
        g_string_erase(facts, 0, facts->str[0] == ',');
    }
    page_put(page, STYLE_PLAIN, "%s", facts->str);
    page_end_line(page);
}

static void render_facts(Section *section)
{
    const Lock *lock = section->row->lock;
    if (lock->type || lock->declared) {
        g_autofree char *type = units_shorten(lock->type, section->page->width_columns / 2);
        section->title = "Declared";
        put_title(section);
        page_say(section->page, STYLE_PLAIN, "%s%s%s", type,
                 lock->type && lock->declared ? ", " : "", lock->declared ? lock->declared : "");
    }
    if (lock->timeouts > 0) {
        section->title = "Timed out";
        put_title(section);
        page_say(section->page, STYLE_PLAIN, "%s of %s waits", units_count(lock->timeouts).text,
                 units_count(lock->waits).text);
    }
}

void textlock_render(Page *page, const Report *report, const TextRow *row)
{
    const Lock *lock = row->lock;
    if (!lock->verdict && !lock->waiters->len && !lock->holders->len && !lock->watched->len &&
        !lock->watch_note)
        return; /* its row of the ranking says all there is */

    Section section = {.page = page, .report = report, .row = row};
    page_end_line(page);
    render_heading(page, report, row);
    if (lock->verdict) {
        page_put(page, STYLE_PLAIN, "   ");
        if (row->same_verdict)
            page_say(page, STYLE_FAINT, "The same cause as %s.", row->same_verdict);
        else
            page_say(page, STYLE_ADVICE, "%s", lock->verdict);
    }
    gboolean holder_whole = render_side(&section, SIDE_HOLDERS, row->idle ? "Woken by" : "Held by");
    if (!row->brief)
        render_holder_time(&section);
    gboolean waiter_whole = render_side(&section, SIDE_WAITERS, "Waited in");
    if (!row->brief)
        render_facts(&section);
    render_watched(&section);

    if (row->brief || row->idle || lock->watched->len || lock->members > 1)
        return;
    if (!holder_whole)
        render_heaviest(&section, lock->holders, "The top holder's stack");
    if (!waiter_whole)
        render_heaviest(&section, lock->waiters, "The top waiter's stack");
}
