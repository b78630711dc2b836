/* Parses the lines that gdb prints in its machine interface, MI3. */
#pragma once

#include <glib.h>
#include <jansson.h>

typedef enum {
    MI_RESULT = '^',
    MI_EXEC = '*',
    MI_STATUS = '+',
    MI_NOTIFY = '=',
    MI_CONSOLE = '~',
    MI_TARGET = '@',
    MI_LOG = '&',
} MiKind;

/* Values are kept in jansson's trees: a tuple is an object, a list is an array (without the names
 * that some lists repeat), and a string holds gdb's bytes, which need not be UTF-8. */
typedef struct {
    MiKind kind;
    guint64 token;   /* 0 where there is none */
    char *text;      /* the class, such as "done" or "stopped"; for a stream, what it says */
    json_t *results; /* an object */
} MiRecord;

/* NULL for a line that is no record, as the prompt is. */
MiRecord *mi_parse(const char *line);
void mi_free(MiRecord *record);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MiRecord, mi_free)

/* A tuple's string member, or NULL. The tuple may be NULL too. */
const char *mi_string(const json_t *tuple, const char *name);
