/* Reads JSON into the model by tables of fields, and names the first value that is wrong. */
#pragma once

#include "store/field.h"

#include <jansson.h>

/* Keeps the first fault, after which lists read as empty. */
typedef struct {
    gpointer whole; /* the Report or Capture */
    GString *path;  /* of the object being read: "locks[3].waiters[0]." */
    char *fault;
    gint64 sum;
} Reader;

typedef void (*ItemReader)(Reader *reader, const json_t *item, gpointer into);

/* `name` is the file's, for the message. */
gboolean reader_run(const char *name, const json_t *document, ItemReader read_document,
                    gpointer into, GError **error);

void reader_fail(Reader *reader, const char *key, const char *expected);

/* NULL for a value that is missing or null. */
const json_t *reader_get(const json_t *object, const char *key);

gint64 reader_number(Reader *reader, const char *key, const json_t *value, gint64 max);
gint64 reader_figure(Reader *reader, const char *key, const json_t *value);
const char *reader_text(Reader *reader, const char *key, const json_t *value);
void reader_fields(Reader *reader, const json_t *object, const Field *fields, gpointer record);
void reader_list(Reader *reader, const json_t *object, const char *key, ItemReader read_item,
                 gpointer into);
void reader_records(Reader *reader, const json_t *object, const char *key, const Field *fields,
                    GArray *records);
