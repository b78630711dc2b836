#include "store/report_reader.h"

#include "base/error.h"
#include "base/intern.h"
#include "store/json_fields.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_BYTES ((gsize)JSONREADER_MAX_MIB << 20)
#define BOM "\xef\xbb\xbf"

/* All of a report's figures together stay under this, so no sum of them can overflow. */
#define MAX_SUM (G_MAXINT64 / 4)

/* Keeps the first fault, after which lists read as empty. */
typedef struct {
    Report *report;
    GString *path; /* of the object being read: "locks[3].waiters[0]." */
    char *fault;
    gint64 sum;
} Reader;

typedef void (*ItemReader)(Reader *reader, const json_t *item, gpointer into);

static void fail(Reader *reader, const char *key, const char *expected)
{
    if (reader->fault)
        return;
    int path_bytes = (int)reader->path->len - (*key ? 0 : 1);
    reader->fault =
        g_strdup_printf("%.*s%s should be %s", path_bytes, reader->path->str, key, expected);
}

/* Tools that keep numbers as doubles write large ones back as 7.94e9. */
static gint64 read_number(Reader *reader, const char *key, const json_t *value, gint64 max)
{
    double real = json_number_value(value);
    gint64 number = json_is_integer(value) ? json_integer_value(value) : UNKNOWN;
    if (json_is_real(value) && real >= 0 && real < 0x1p63 && real == floor(real))
        number = (gint64)real;
    if (number >= 0 && number <= max)
        return number;
    fail(reader, key, number < 0 ? "a whole number, 0 or more" : "far smaller");
    return 0;
}

static gint64 read_figure(Reader *reader, const char *key, const json_t *value)
{
    gint64 figure = read_number(reader, key, value, MAX_SUM - reader->sum);
    reader->sum += figure;
    return figure;
}

static const char *read_text(Reader *reader, const char *key, const json_t *value)
{
    if (!json_is_string(value))
        fail(reader, key, "a string");
    return intern_text(json_string_value(value));
}

static guint64 read_address(Reader *reader, const char *key, const json_t *value)
{
    const char *text = json_string_value(value);
    guint64 address = 0;
    if (!text || !g_str_has_prefix(text, "0x") ||
        !g_ascii_string_to_unsigned(text + 2, 16, 0, G_MAXUINT64, &address, NULL))
        fail(reader, key, "a string such as \"0x55ae40d7e200\"");
    return address;
}

static guint read_named(Reader *reader, const Field *field, const json_t *value)
{
    for (guint i = 0; field->names[i]; i++)
        if (g_strcmp0(json_string_value(value), field->names[i]) == 0)
            return i;
    g_autofree char *names = g_strjoinv(" or ", (char **)field->names);
    fail(reader, field->key, names);
    return 0;
}

/* NULL for one that is missing or null. */
static const json_t *get(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static void read_list(Reader *reader, const json_t *object, const char *key, ItemReader read_item,
                      gpointer into)
{
    const json_t *list = get(object, key);
    if (list && !json_is_array(list))
        fail(reader, key, "a list");
    gsize outer_bytes = reader->path->len;
    for (gsize i = 0; i < json_array_size(list) && !reader->fault; i++) {
        g_string_append_printf(reader->path, "%s[%zu].", key, i);
        read_item(reader, json_array_get(list, i), into);
        g_string_truncate(reader->path, outer_bytes);
    }
}

static void read_frame(Reader *reader, const json_t *item, gpointer stack);

static void read_field(Reader *reader, const Field *field, const json_t *object, gpointer member)
{
    const char *key = field->key;
    const json_t *value = get(object, key);
    if (!value && field->type != FIELD_SUM && field->type != FIELD_STACK) {
        if (field->type == FIELD_FIGURE && json_object_get(object, key))
            *(gint64 *)member = UNKNOWN;
        return;
    }
    switch (field->type) {
    case FIELD_FIGURE:
    case FIELD_SUM:
        *(gint64 *)member = read_figure(reader, key, value);
        break;
    case FIELD_MOMENT:
        *(gint64 *)member = read_number(reader, key, value, G_MAXINT64);
        break;
    case FIELD_ID:
        *(int *)member = (int)read_number(reader, key, value, G_MAXINT);
        break;
    case FIELD_FLAG:
        if (!json_is_boolean(value))
            fail(reader, key, "true or false");
        *(gboolean *)member = json_is_true(value);
        break;
    case FIELD_TEXT:
        *(const char **)member = read_text(reader, key, value);
        break;
    case FIELD_ADDRESS:
        *(guint64 *)member = read_address(reader, key, value);
        break;
    case FIELD_SHARE:
        *(double *)member = json_number_value(value);
        if (!json_is_number(value) || *(double *)member < 0 || *(double *)member > 1)
            fail(reader, key, "a number from 0 to 1");
        break;
    case FIELD_NAMED:
        *(guint *)member = read_named(reader, field, value);
        break;
    case FIELD_KIND:
        *(LockKind *)member = lock_kind_named(read_text(reader, key, value));
        break;
    case FIELD_STACK: {
        Stack **stack = member;
        if (!*stack)
            *stack = stack_new();
        read_list(reader, object, key, read_frame, *stack);
        (*stack)->cut = json_is_true(get(object, field->cut_key));
        break;
    }
    }
}

static void read_fields(Reader *reader, const json_t *object, const Field *fields, gpointer record)
{
    if (!json_is_object(object))
        fail(reader, "", "an object");
    for (const Field *field = fields; field->key; field++)
        read_field(reader, field, object, (char *)record + field->offset);
}

static void read_frame(Reader *reader, const json_t *item, gpointer stack)
{
    Frame frame = {0};
    read_fields(reader, item, jsonfields_frame, &frame);
    stack_append(stack, &frame);
}

/* A list of plain records, and where they go. */
typedef struct {
    GArray *records;
    const Field *fields;
} Records;

static void read_record(Reader *reader, const json_t *item, gpointer into)
{
    const Records *list = into;
    guint index = list->records->len;
    g_array_set_size(list->records, index + 1);
    char *record = list->records->data + (gsize)index * g_array_get_element_size(list->records);
    for (const Field *field = list->fields; field->key; field++)
        if (field->type == FIELD_FIGURE)
            G_STRUCT_MEMBER(gint64, record, field->offset) = UNKNOWN;
    read_fields(reader, item, list->fields, record);
}

static void read_records(Reader *reader, const json_t *object, const char *key, const Field *fields,
                         GArray *records)
{
    read_list(reader, object, key, read_record, &(Records){records, fields});
}

static void read_site(Reader *reader, const json_t *item, GPtrArray *sites, Side side)
{
    g_autoptr(Stack) stack = stack_new();
    Site *site = lock_add_site(sites, stack);
    read_fields(reader, item, jsonfields_site[side], site);
    read_records(reader, item, "threads", jsonfields_thread[side], site->threads);
}

static void read_waiter(Reader *reader, const json_t *item, gpointer sites)
{
    read_site(reader, item, sites, SIDE_WAITERS);
}

static void read_holder(Reader *reader, const json_t *item, gpointer sites)
{
    read_site(reader, item, sites, SIDE_HOLDERS);
}

static void read_bucket(Reader *reader, const json_t *item, gpointer histogram)
{
    gint64 from_ns = read_number(reader, "from_ns", get(item, "from_ns"), G_MAXINT64);
    ((Histogram *)histogram)->counts[histogram_bucket(from_ns)] =
        read_number(reader, "count", get(item, "count"), G_MAXUINT32);
}

static void read_slot(Reader *reader, const json_t *item, gpointer timeline)
{
    gint64 wait_ns = read_figure(reader, "", item);
    g_array_append_val((GArray *)timeline, wait_ns);
}

static void read_lock(Reader *reader, const json_t *item, gpointer locks)
{
    Lock *lock = lock_new();
    g_ptr_array_add(locks, lock);
    read_fields(reader, item, jsonfields_lock, lock);
    read_list(reader, item, jsonfields_sides[SIDE_WAITERS], read_waiter, lock->waiters);
    read_list(reader, item, jsonfields_sides[SIDE_HOLDERS], read_holder, lock->holders);
    read_records(reader, item, "holder_time", jsonfields_holder_time, lock->holder_time);
    read_records(reader, item, "watched", jsonfields_watched, lock->watched);
    read_records(reader, item, "longest", jsonfields_long_wait, lock->longest);
    read_list(reader, item, "histogram", read_bucket, &lock->histogram);
    read_list(reader, item, "timeline_ns", read_slot, lock->timeline_ns);
}

static void read_hang(Reader *reader, const json_t *item, gpointer usual_kind)
{
    Hang *hang = report_add_hang(reader->report, *(const HangKind *)usual_kind);
    read_fields(reader, item, jsonfields_hang, hang);
    read_records(reader, item, "threads", jsonfields_hang_thread, hang->threads);
}

static void read_sentence(Reader *reader, const json_t *item, gpointer sentences)
{
    g_ptr_array_add(sentences, (gpointer)read_text(reader, "", item));
}

static void read_thread(Reader *reader, const json_t *item, gpointer threads)
{
    int tid = (int)read_number(reader, "tid", get(item, "tid"), G_MAXINT);
    const json_t *name = get(item, "name");
    g_hash_table_insert(threads, GINT_TO_POINTER(tid),
                        name ? (gpointer)read_text(reader, "name", name) : NULL);
}

static void read_part(Reader *reader, const json_t *document, const char *key, const Field *fields)
{
    g_string_printf(reader->path, "%s.", key);
    if (get(document, key))
        read_fields(reader, get(document, key), fields, reader->report);
    g_string_truncate(reader->path, 0);
}

static void read_report(Reader *reader, const json_t *document)
{
    Report *report = reader->report;
    read_fields(reader, document, jsonfields_report, report);
    read_part(reader, document, "target", jsonfields_target);
    read_part(reader, document, "other", jsonfields_other);
    read_part(reader, document, "time", jsonfields_time);
    read_part(reader, document, "quality", jsonfields_quality);
    read_list(reader, document, "locks", read_lock, report->locks);
    read_list(reader, document, "groups", read_lock, report->groups);
    read_list(reader, document, "idle", read_lock, report->idle);
    read_records(reader, document, "samples", jsonfields_sample, report->samples);
    read_list(reader, document, "deadlocks", read_hang, &(HangKind){HANG_CYCLE});
    read_list(reader, document, "long_holds", read_hang, &(HangKind){HANG_LONG_HOLD});
    read_list(reader, document, "hints", read_sentence, report->hints);
    read_list(reader, document, "notes", read_sentence, report->notes);
    read_list(reader, document, "threads", read_thread, report->threads);
}

static gboolean explain_syntax(const char *name, const char *text, gsize bytes,
                               const json_error_t *syntax, GError **error)
{
    gsize start = 0;
    while (start < bytes && g_ascii_isspace(text[start]))
        start++;
    if (start == bytes)
        return error_set(error, ERROR_FAILED, "%s is empty", name);
    if (text[start] != '{')
        return error_set(error, ERROR_FAILED,
                         "%s is not a JSON report in UTF-8; save one with 'whylock -o FILE.json'",
                         name);
    /* A cut may fall within a token, which jansson then calls invalid. */
    if (json_error_code(syntax) == json_error_premature_end_of_input ||
        ((gsize)syntax->position >= bytes && text[bytes - 1] != '}' &&
         json_error_code(syntax) != json_error_end_of_input_expected))
        return error_set(error, ERROR_FAILED, "%s is truncated: it ends at line %d, unfinished",
                         name, syntax->line);
    return error_set(error, ERROR_FAILED, "%s is not valid JSON: line %d: %s", name, syntax->line,
                     syntax->text);
}

static gboolean check_format(const char *name, const json_t *document, GError **error)
{
    double format = json_number_value(get(document, "format"));
    if (format > JSONFIELDS_FORMAT)
        return error_set(error, ERROR_UNSUPPORTED,
                         "%s has format %g, newer than this whylock's %d; upgrade whylock", name,
                         format, JSONFIELDS_FORMAT);
    if (format != JSONFIELDS_FORMAT || !get(document, "locks"))
        return error_set(error, ERROR_FAILED,
                         "%s is JSON, but not a whylock report of locks; save one with "
                         "'whylock -o FILE.json'",
                         name);
    return TRUE;
}

Report *jsonreader_parse(const char *name, const char *text, gsize bytes, GError **error)
{
    if (bytes >= strlen(BOM) && memcmp(text, BOM, strlen(BOM)) == 0) {
        text += strlen(BOM);
        bytes -= strlen(BOM);
    }
    json_error_t syntax;
    json_auto_t *document = json_loadb(text, bytes, JSON_REJECT_DUPLICATES, &syntax);
    if (document ? !check_format(name, document, error)
                 : !explain_syntax(name, text, bytes, &syntax, error))
        return NULL;

    g_autoptr(Report) report = report_new();
    g_autoptr(GString) path = g_string_new(NULL);
    Reader reader = {.report = report, .path = path};
    read_report(&reader, document);
    if (!reader.fault)
        return g_steal_pointer(&report);
    error_set(error, ERROR_FAILED, "%s is damaged: %s", name, reader.fault);
    g_free(reader.fault);
    return NULL;
}

/* Returns an errno, EFBIG for input past the limit. */
static int read_all(int fd, GString *text)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && (gsize)status.st_size > MAX_BYTES)
        return EFBIG;
    char block[1 << 16];
    for (gssize bytes; (bytes = read(fd, block, sizeof block)) != 0;) {
        if (bytes < 0)
            return errno;
        if (text->len + bytes > MAX_BYTES)
            return EFBIG;
        g_string_append_len(text, block, bytes);
    }
    return 0;
}

Report *jsonreader_load(const char *path, GError **error)
{
    gboolean is_stdin = g_str_equal(path, "-");
    const char *name = is_stdin ? "stdin" : path;
    g_autoptr(GString) text = g_string_new(NULL);
    int fd = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    int number = fd < 0 ? errno : read_all(fd, text);
    if (fd >= 0 && !is_stdin)
        close(fd);
    if (number == EFBIG)
        error_set(error, ERROR_FAILED, "%s is larger than the %d MiB that a report may be", name,
                  JSONREADER_MAX_MIB);
    else if (number)
        error_set(error, error_code_of_errno(number), "cannot read %s: %s", name,
                  g_strerror(number));
    return number ? NULL : jsonreader_parse(name, text->str, text->len, error);
}
