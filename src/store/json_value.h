/* The JSON forms that every subcommand shares. Each returns a new reference. */
#pragma once

#include "model/quality.h"
#include "model/stack.h"
#include "store/field.h"

#include <jansson.h>

json_t *jsonvalue_text(const char *text);   /* null for NULL; invalid UTF-8 is replaced */
json_t *jsonvalue_figure(gint64 figure);    /* null if negative */
json_t *jsonvalue_address(guint64 address); /* null for 0 */
json_t *jsonvalue_record(const Field *fields, gconstpointer record);
json_t *jsonvalue_records(const Field *fields, GArray *records); /* which may be NULL */
json_t *jsonvalue_add_fields(json_t *object, const Field *fields, gconstpointer record);
json_t *jsonvalue_stack(const Stack *stack);
json_t *jsonvalue_quality(const Quality *quality);

/* Appends the document and a newline, and drops the reference. */
void jsonvalue_write(json_t *document, GString *out);
