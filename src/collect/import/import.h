/* What the parsers of saved traces share: their interface, and a capture for each process. */
#pragma once

#include "collect/event_counter.h"
#include "symbols/symbols.h"

#define IMPORT_MAX_PROCESSES 4096
#define IMPORT_MAX_FRAMES 256

typedef struct Import Import;

typedef enum {
    LINE_FOREIGN, /* not of this form */
    LINE_PASSED,  /* of this form, but no record in itself: a frame, another syscall */
    LINE_RECORD,
} LineResult;

typedef struct {
    const char *name;
    gpointer (*create)(Import *import);
    /* The line has lost its indentation. `cut` is set if the input ended inside it. */
    LineResult (*read)(gpointer state, const char *line, gboolean cut);
    void (*finish)(gpointer state); /* only for the form that had the records */
    void (*free)(gpointer state);
} SavedForm;

extern const SavedForm saved_futexes_stp, saved_futex_contention, saved_futexctn, saved_perf_script,
    saved_strace;

/* One line of a ranking. */
typedef struct {
    int pid, tid; /* one of them is 0 */
    const char *name;
    guint64 address;
    gint64 waits, wait_ns, max_wait_ns;
    StackId stack;
} ImportRow;

/* `wanted_pid` may be 0. Notes and flags go straight to the result, and the rest at the end. */
Import *import_new(int wanted_pid, Symbols *symbols, Capture *result);
void import_free(Import *import);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Import, import_free)

Capture *import_result(Import *import);
Symbols *import_symbols(Import *import);

void import_add_row(Import *import, const ImportRow *row);

/* The number of the futex call or restart_syscall whose name is there, before `end`; or -1. */
long import_scan_call(const char **cursor, const char *end);

/* event_of_syscall, for files: where `first` is missing, a wait goes by the address of its list. */
gboolean import_decode_call(Import *import, FutexEvent *event, long number, const guint64 args[6],
                            const struct futex_entry *first);

/* key.pid is 0 where the file does not tell, and `name` may be NULL. A file without timestamps
 * gives every event the time 0. */
void import_add_event(Import *import, const FutexEvent *event, const char *name);

/* Gives up on the file. The first reason stands. */
void import_refuse(Import *import, const char *format, ...) G_GNUC_PRINTF(2, 3);
const char *import_refusal(const Import *import);

/* Moves the chosen process into the result, or refuses. */
void import_finish(Import *import);
