/* The page's data is the JSON report with two changes. Each stack is an index into "stacks", whose
 * frames index "frames". And what render/view.h decides is added, so the script need not repeat it.
 */
#include "render/html/html.h"

#include "base/embedded.h"
#include "render/json.h"
#include "render/soundness.h"
#include "render/view.h"
#include "store/json_value.h"

EMBEDDED(page_html);
EMBEDDED(page_css);
EMBEDDED(base_js);
EMBEDDED(flame_js);
EMBEDDED(charts_js);
EMBEDDED(threads_js);
EMBEDDED(detail_js);
EMBEDDED(page_js);

typedef struct {
    const Report *report;
    guint depth_frames;
    json_t *stacks, *frames;
    GHashTable *stack_indexes; /* the report's Stack -> index + 1 */
    GHashTable *frame_indexes; /* a Stack of one frame -> index + 1 */
} Data;

static json_t *frame_index(Data *data, const Frame *frame)
{
    g_autoptr(Stack) key = stack_new();
    stack_append(key, frame);
    guint id = GPOINTER_TO_UINT(g_hash_table_lookup(data->frame_indexes, key));
    if (!id) {
        json_auto_t *list = jsonvalue_stack(key);
        json_t *value = json_array_get(list, 0);
        json_object_set_new(value, "label", jsonvalue_text(stack_frame_label(frame)));
        json_array_append(data->frames, value);
        id = json_array_size(data->frames);
        g_hash_table_insert(data->frame_indexes, stack_ref(key), GUINT_TO_POINTER(id));
    }
    return json_integer(id - 1);
}

static json_t *stack_index(Data *data, Stack *stack)
{
    if (!stack)
        return json_null();
    guint id = GPOINTER_TO_UINT(g_hash_table_lookup(data->stack_indexes, stack));
    if (!id) {
        guint end = view_end_frame(stack), count = MIN(end, data->depth_frames);
        json_t *frames = json_array();
        for (guint i = 0; i < count; i++)
            json_array_append_new(frames, frame_index(data, &stack->frames[i]));
        json_array_append_new(data->stacks,
                              json_pack("{so si sb}", "frames", frames, "first",
                                        (int)MIN(view_first_frame(stack), MAX(count, 1) - 1), "cut",
                                        view_is_cut(stack) || count < end));
        id = json_array_size(data->stacks);
        g_hash_table_insert(data->stack_indexes, stack, GUINT_TO_POINTER(id));
    }
    return json_integer(id - 1);
}

static void set_in(json_t *parent, const char *list, guint index, const char *key, json_t *value)
{
    json_object_set_new(json_array_get(json_object_get(parent, list), index), key, value);
}

static void adapt_lock(Data *data, const Lock *lock, json_t *object)
{
    json_object_set_new(object, "label", jsonvalue_text(view_lock_name(lock)));
    for (Side side = 0; side < SIDE_COUNT; side++) {
        const GPtrArray *sites = view_sites(lock, side);
        for (guint i = 0; i < sites->len; i++)
            set_in(object, side == SIDE_HOLDERS ? "holders" : "waiters", i, "stack",
                   stack_index(data, ((const Site *)sites->pdata[i])->stack));
    }
    for (guint i = 0; i < lock->watched->len; i++)
        set_in(object, "watched", i, "stack",
               stack_index(data, g_array_index(lock->watched, Watched, i).stack));
    for (guint i = 0; i < lock->longest->len; i++) {
        const LongWait *wait = &g_array_index(lock->longest, LongWait, i);
        set_in(object, "longest", i, "stack", stack_index(data, wait->stack));
        set_in(object, "longest", i, "holder_stack", stack_index(data, wait->holder_stack));
    }
    for (guint i = 0; i < lock->holder_time->len; i++)
        set_in(object, "holder_time", i, "label",
               jsonvalue_text(
                   view_activity(data->report, &g_array_index(lock->holder_time, HolderTime, i))));
}

static void adapt_locks(Data *data, const GPtrArray *locks, json_t *list)
{
    for (guint i = 0; i < locks->len; i++)
        adapt_lock(data, locks->pdata[i], json_array_get(list, i));
}

static json_t *name_at(const Report *report, guint64 address)
{
    return jsonvalue_text(address ? view_name_at(report, address) : NULL);
}

static void adapt_hangs(Data *data, gboolean long_holds, json_t *list)
{
    const Report *report = data->report;
    for (guint i = 0, index = 0; i < report->hangs->len; i++) {
        const Hang *hang = report->hangs->pdata[i];
        if ((hang->kind == HANG_LONG_HOLD) != long_holds)
            continue;
        json_t *object = json_array_get(list, index++);
        for (guint j = 0; j < hang->threads->len; j++) {
            const HangThread *thread = &g_array_index(hang->threads, HangThread, j);
            set_in(object, "threads", j, "stack", stack_index(data, thread->stack));
            set_in(object, "threads", j, "waits_for", name_at(report, thread->waits_for));
            set_in(object, "threads", j, "holds", name_at(report, thread->holds));
        }
    }
}

static json_t *page_data(const Report *report, const RenderOptions *options)
{
    g_autoptr(GHashTable) stack_indexes = g_hash_table_new(stack_hash, stack_equal);
    g_autoptr(GHashTable) frame_indexes =
        g_hash_table_new_full(stack_hash, stack_equal, (GDestroyNotify)stack_unref, NULL);
    Data data = {report,        view_depth_frames(options),
                 json_array(),  json_array(),
                 stack_indexes, frame_indexes};
    json_t *document = jsonwriter_document(report);
    adapt_locks(&data, report->locks, json_object_get(document, "locks"));
    adapt_locks(&data, report->groups, json_object_get(document, "groups"));
    adapt_locks(&data, report->idle, json_object_get(document, "idle"));
    adapt_hangs(&data, FALSE, json_object_get(document, "deadlocks"));
    adapt_hangs(&data, TRUE, json_object_get(document, "long_holds"));
    for (guint i = 0; i < report->groups->len; i++)
        set_in(document, "groups", i, "matters",
               json_boolean(view_group_matters(report, report->groups->pdata[i])));

    g_autoptr(GString) warnings = g_string_new(NULL);
    soundness_describe(&report->quality, warnings);
    json_object_update_new(document,
                           json_pack("{so so so so ss sb}",                           //
                                     "stacks", data.stacks, "frames", data.frames,    //
                                     "heading", jsonvalue_text(view_heading(report)), //
                                     "total", jsonvalue_text(view_total(report)),     //
                                     "warnings", warnings->str, "quiet", view_is_quiet(report)));
    return document;
}

/* Only "<" can end a script element, and in JSON it occurs only within strings. */
static void append_data(GString *out, const json_t *document)
{
    char *text = json_dumps(document, JSON_COMPACT | JSON_ENSURE_ASCII);
    for (const char *c = text; *c; c++)
        if (*c == '<')
            g_string_append(out, "\\u003c");
        else
            g_string_append_c(out, *c);
    free(text);
}

/* How a content security policy names the one script or style that it allows. */
static char *policy_hash(const char *text)
{
    guint8 digest[32];
    gsize bytes = sizeof digest;
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(checksum, (const guchar *)text, -1);
    g_checksum_get_digest(checksum, digest, &bytes);
    return g_base64_encode(digest, bytes);
}

void html_render(const Report *report, const RenderOptions *options, GString *out)
{
    g_autofree char *script =
        g_strconcat(embedded_base_js, embedded_flame_js, embedded_charts_js, embedded_threads_js,
                    embedded_detail_js, embedded_page_js, NULL);
    g_autofree char *script_hash = policy_hash(script);
    g_autofree char *style_hash = policy_hash(embedded_page_css);
    json_auto_t *document = page_data(report, options);
    g_autoptr(GString) data = g_string_new(NULL);
    append_data(data, document);

    /* The data goes in last, so that nothing in it is taken for a placeholder. */
    g_autoptr(GString) page = g_string_new(embedded_page_html);
    g_string_replace(page, "@SCRIPT_HASH@", script_hash, 1);
    g_string_replace(page, "@STYLE_HASH@", style_hash, 1);
    g_string_replace(page, "@STYLE@", embedded_page_css, 1);
    g_string_replace(page, "@SCRIPT@", script, 1);
    g_string_replace(page, "@DATA@", data->str, 1);
    g_string_append_len(out, page->str, page->len);
}
