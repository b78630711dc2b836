/* Which member of the model each plain JSON field holds. The writer and the reader share these
 * tables, so that they cannot drift apart. Each table ends with a NULL key. */
#pragma once

#include "model/report.h"

#define JSONFIELDS_FORMAT 1

typedef enum {
    FIELD_FIGURE,  /* gint64; UNKNOWN is null */
    FIELD_SUM,     /* gint64 that is always known */
    FIELD_MOMENT,  /* gint64 since 1970; UNKNOWN is null */
    FIELD_ID,      /* int; 0 is null */
    FIELD_FLAG,    /* gboolean */
    FIELD_TEXT,    /* interned; NULL is null */
    FIELD_ADDRESS, /* guint64; 0 is null */
    FIELD_SHARE,   /* double, of 1 */
    FIELD_NAMED,   /* an enum, by `names` */
    FIELD_KIND,    /* LockKind */
    FIELD_STACK,   /* Stack *, with its flag under `cut_key` */
} FieldType;

typedef struct {
    const char *key;
    gsize offset;
    FieldType type;
    const char *cut_key;
    const char *const *names; /* NULL-terminated */
} Field;

extern const Field jsonfields_target[], jsonfields_report[], jsonfields_other[], jsonfields_time[],
    jsonfields_quality[]; /* all of Report */
extern const Field jsonfields_lock[], jsonfields_watched[], jsonfields_holder_time[],
    jsonfields_long_wait[], jsonfields_sample[], jsonfields_hang[], jsonfields_hang_thread[],
    jsonfields_frame[];

/* By Side, since the weight is called wait_ns on one and blamed_ns on the other. */
extern const Field *const jsonfields_site[SIDE_COUNT], *const jsonfields_thread[SIDE_COUNT];
extern const char *const jsonfields_sides[SIDE_COUNT];
