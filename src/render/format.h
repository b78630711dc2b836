/* The formats that a report can be rendered in. */
#pragma once

#include "model/report.h"

typedef struct {
    guint locks;        /* -m: how many the text shows */
    guint depth_frames; /* -s */
    gboolean idle;      /* --idle */
    Side side;          /* --side */
    gboolean inside;    /* --side inside; `side` is then the holders' */
    gboolean verbose;   /* --verbose */
    gboolean filtered;  /* locks or threads were left out: exports do not make up the total */
    gboolean colour;
    guint width_columns; /* of the terminal; 0 if there is none */
} RenderOptions;

typedef struct {
    const char *name;
    gboolean binary;
    const char *const *extensions; /* that choose it for -o; NULL-terminated */
    void (*render)(const Report *report, const RenderOptions *options, GString *out);
} Format;

/* The format called `name`; without a name, the one for the path's extension; otherwise text.
 * Either may be NULL. An unknown name is a usage error that lists the formats. */
const Format *format_choose(const char *name, const char *path, GError **error);

/* The same for a subcommand that writes only the formats in `names`, which starts with "text" and
 * ends with NULL. Gives the index there. An extension of another format is a usage error. */
gboolean format_choose_among(const char *const *names, const char *name, const char *path,
                             int *index, GError **error);
