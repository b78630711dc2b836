#include "render/json.h"

#include "render/json_value.h"
#include "render/view.h"
#include "store/json_fields.h"

static json_t *field_value(const Field *field, gconstpointer member)
{
    switch (field->type) {
    case FIELD_FIGURE:
    case FIELD_MOMENT:
        return jsonvalue_figure(*(const gint64 *)member);
    case FIELD_SUM:
        return json_integer(MAX(*(const gint64 *)member, 0));
    case FIELD_ID:
        return *(const int *)member > 0 ? json_integer(*(const int *)member) : json_null();
    case FIELD_FLAG:
        return json_boolean(*(const gboolean *)member);
    case FIELD_TEXT:
        return jsonvalue_text(*(const char *const *)member);
    case FIELD_ADDRESS:
        return jsonvalue_address(*(const guint64 *)member);
    case FIELD_SHARE:
        return json_real(CLAMP(*(const double *)member, 0, 1));
    case FIELD_NAMED:
        return json_string(field->names[*(const guint *)member]);
    case FIELD_KIND:
        return json_string(lock_kind_name(*(const LockKind *)member));
    case FIELD_STACK:
        return jsonvalue_stack(*(Stack *const *)member);
    }
    return NULL;
}

static json_t *add_fields(json_t *object, const Field *fields, gconstpointer record)
{
    for (const Field *field = fields; field->key; field++) {
        gconstpointer member = (const char *)record + field->offset;
        json_object_set_new(object, field->key, field_value(field, member));
        if (field->type == FIELD_STACK) {
            const Stack *stack = *(Stack *const *)member;
            json_object_set_new(object, field->cut_key, json_boolean(stack && stack->cut));
        }
    }
    return object;
}

static json_t *record_value(const Field *fields, gconstpointer record)
{
    return add_fields(json_object(), fields, record);
}

static json_t *records_value(const Field *fields, GArray *records)
{
    json_t *list = json_array();
    gsize record_bytes = g_array_get_element_size(records);
    for (guint i = 0; i < records->len; i++)
        json_array_append_new(list, record_value(fields, records->data + i * record_bytes));
    return list;
}

static json_t *sites_value(const Lock *lock, Side side)
{
    const GPtrArray *sites = view_sites(lock, side);
    json_t *list = json_array();
    for (guint i = 0; i < sites->len; i++) {
        const Site *site = sites->pdata[i];
        json_t *object = record_value(jsonfields_site[side], site);
        json_object_set_new(object, "threads",
                            records_value(jsonfields_thread[side], site->threads));
        json_array_append_new(list, object);
    }
    return list;
}

static json_t *histogram_value(const Histogram *histogram)
{
    json_t *buckets = json_array();
    for (guint i = 0; i < HISTOGRAM_BUCKETS; i++)
        if (histogram->counts[i])
            json_array_append_new(buckets,
                                  json_pack("{sI sI sI}",                                   //
                                            "from_ns", (json_int_t)histogram_floor_ns(i),   //
                                            "to_ns", (json_int_t)histogram_floor_ns(i + 1), //
                                            "count", (json_int_t)histogram->counts[i]));
    return buckets;
}

static json_t *lock_value(const Lock *lock)
{
    json_t *object = record_value(jsonfields_lock, lock);
    for (Side side = 0; side < SIDE_COUNT; side++)
        json_object_set_new(object, jsonfields_sides[side], sites_value(lock, side));
    json_object_set_new(object, "holder_time",
                        records_value(jsonfields_holder_time, lock->holder_time));
    json_object_set_new(object, "watched", records_value(jsonfields_watched, lock->watched));
    json_object_set_new(object, "longest", records_value(jsonfields_long_wait, lock->longest));
    json_object_set_new(object, "histogram", histogram_value(&lock->histogram));
    json_t *timeline = json_array();
    for (guint i = 0; i < lock->timeline_ns->len; i++)
        json_array_append_new(timeline,
                              json_integer(MAX(g_array_index(lock->timeline_ns, gint64, i), 0)));
    json_object_set_new(object, "timeline_ns", timeline);
    return object;
}

static json_t *locks_value(const GPtrArray *locks)
{
    json_t *list = json_array();
    for (guint i = 0; i < locks->len; i++)
        json_array_append_new(list, lock_value(locks->pdata[i]));
    return list;
}

static json_t *hangs_value(const Report *report, gboolean long_holds)
{
    json_t *list = json_array();
    for (guint i = 0; i < report->hangs->len; i++) {
        const Hang *hang = report->hangs->pdata[i];
        if ((hang->kind == HANG_LONG_HOLD) != long_holds)
            continue;
        json_t *object = record_value(jsonfields_hang, hang);
        json_object_set_new(object, "threads",
                            records_value(jsonfields_hang_thread, hang->threads));
        json_array_append_new(list, object);
    }
    return list;
}

static json_t *sentences_value(const GPtrArray *sentences)
{
    json_t *list = json_array();
    for (guint i = 0; i < sentences->len; i++)
        json_array_append_new(list, jsonvalue_text(sentences->pdata[i]));
    return list;
}

static int compare_tids(gconstpointer a, gconstpointer b)
{
    return (GPOINTER_TO_INT(a) > GPOINTER_TO_INT(b)) - (GPOINTER_TO_INT(a) < GPOINTER_TO_INT(b));
}

static json_t *threads_value(const Report *report)
{
    json_t *list = json_array();
    g_autoptr(GList) tids = g_list_sort(g_hash_table_get_keys(report->threads), compare_tids);
    for (const GList *item = tids; item; item = item->next) {
        int tid = GPOINTER_TO_INT(item->data);
        if (tid > 0)
            json_array_append_new(list, json_pack("{si so}", "tid", tid, "name",
                                                  jsonvalue_text(report_thread_name(report, tid))));
    }
    return list;
}

json_t *jsonwriter_document(const Report *report)
{
    json_t *document = json_pack("{si so}", "format", JSONFIELDS_FORMAT, "target",
                                 record_value(jsonfields_target, report));
    add_fields(document, jsonfields_report, report);
    json_object_set_new(document, "time", record_value(jsonfields_time, report));
    json_object_set_new(document, "hints", sentences_value(report->hints));
    json_object_set_new(document, "notes", sentences_value(report->notes));
    json_object_set_new(document, "deadlocks", hangs_value(report, FALSE));
    json_object_set_new(document, "long_holds", hangs_value(report, TRUE));
    json_object_set_new(document, "locks", locks_value(report->locks));
    json_object_set_new(document, "other", record_value(jsonfields_other, report));
    json_object_set_new(document, "groups", locks_value(report->groups));
    json_object_set_new(document, "idle", locks_value(report->idle));
    json_object_set_new(document, "samples", records_value(jsonfields_sample, report->samples));
    json_object_set_new(document, "threads", threads_value(report));
    json_object_set_new(document, "quality", record_value(jsonfields_quality, report));
    return document;
}

void jsonwriter_render(const Report *report, const RenderOptions *options G_GNUC_UNUSED,
                       GString *out)
{
    jsonvalue_write(jsonwriter_document(report), out);
}
