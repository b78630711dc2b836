/* `strace -f -T`, with any of its prefixes and timestamps:
 *
 *     TID TIME futex(ADDRESS, OP, VALUE, TIMEOUT) = RESULT <SECONDS>
 *     [pid TID] futex(ADDRESS, OP, VALUE, TIMEOUT <unfinished ...>
 *     [pid TID] <... futex resumed>) = RESULT <SECONDS>
 */
#include "base/clock.h"
#include "base/intern.h"
#include "collect/import/import.h"
#include "collect/import/scan.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#define DAY_NS (86400 * NS_PER_S)
#define EPOCH_LIKE_NS (100000000 * NS_PER_S) /* anything less is a difference, from -r */
#define MAX_TIME_NS (G_MAXINT64 / 2)
#define FINE_DIGITS 6
#define NAME_BYTES "abcdefghijklmnopqrstuvwxyz0123456789_"

typedef enum {
    CALL_NONE,
    CALL_FUTEX,
    CALL_RESTART,
    CALL_NEW_THREAD,
    CALL_NEW_PROCESS,
} CallKind;

typedef struct {
    int tid, pid; /* the pid is 0 unless the file shows the fork or exec */
    const char *name;
    CallKind open;
} Tracee;

typedef struct {
    Import *import;
    GHashTable *tracees; /* tid -> Tracee */
    int last_tid;
    gboolean line_broken;
    Tracee cloning; /* as it entered the last clone, while that has not returned */
    gint64 time_ns; /* of the current line; 0 without timestamps of a microsecond or finer */
    gboolean has_durations, lacks_durations;
} Strace;

static gpointer create(Import *import)
{
    Strace *strace = g_new0(Strace, 1);
    strace->import = import;
    strace->tracees = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return strace;
}

static void free_strace(gpointer state)
{
    Strace *strace = state;
    g_hash_table_unref(strace->tracees);
    g_free(strace);
}

/* A child may run before its parent's clone has returned. */
static Tracee *tracee_of(Strace *strace, int tid, const Tracee *parent)
{
    Tracee *tracee = g_hash_table_lookup(strace->tracees, GINT_TO_POINTER(tid));
    if (tracee)
        return tracee;
    tracee = g_new0(Tracee, 1);
    tracee->tid = tid;
    if (parent->open == CALL_NEW_THREAD || parent->open == CALL_NEW_PROCESS)
        tracee->pid = parent->open == CALL_NEW_THREAD ? parent->pid : tid;
    g_hash_table_insert(strace->tracees, GINT_TO_POINTER(tid), tracee);
    return tracee;
}

/* `TID` or `[pid TID]`, with `<NAME>` after the number under -Y. The tid stays 0 without one. */
static void scan_thread(const char **cursor, int *tid, const char **name)
{
    const char *at = *cursor;
    gboolean bracketed = scan_text(&at, "[pid");
    int id;
    if (!scan_id(&at, &id))
        return;
    const char *end = *at == '<' ? strchr(at, '>') : NULL;
    if (end) {
        g_autofree char *escaped = g_strndup(at + 1, end - at - 1);
        *name = intern_text(escaped);
        at = end + 1;
    }
    if (bracketed ? scan_text(&at, "]") : g_ascii_isspace(*at)) {
        *tid = id;
        *cursor = at;
    }
}

/* -t, -tt, -ttt or -r. Returns the time, or UNKNOWN. */
static gint64 scan_time(const Strace *strace, const char **cursor)
{
    const char *at = *cursor;
    gint64 time_ns;
    int hours, minutes, digits;
    if (scan_id(&at, &hours) && scan_text(&at, ":") && scan_id(&at, &minutes) &&
        scan_text(&at, ":") && scan_seconds(&at, &time_ns, &digits) && hours < 24 && minutes < 60) {
        *cursor = at;
        /* Counted from a day before the first, so that no time is 0, and on through midnight. */
        time_ns += (hours * 60 + minutes) * 60 * NS_PER_S;
        time_ns += MAX(strace->time_ns / DAY_NS, 1) * DAY_NS;
        if (strace->time_ns > 0 && ABS(time_ns - strace->time_ns) > DAY_NS / 2)
            time_ns += time_ns < strace->time_ns ? DAY_NS : -DAY_NS;
    } else if (scan_seconds(cursor, &time_ns, &digits)) {
        time_ns += time_ns < EPOCH_LIKE_NS ? MAX(strace->time_ns, 1) : 0;
    } else {
        return UNKNOWN;
    }
    return digits >= FINE_DIGITS && time_ns < MAX_TIME_NS ? time_ns : UNKNOWN;
}

/* `(+ 0.000012)` from -r with -t, `[ 202]` from -n, and `[00007f...]` from -i. */
static void skip_extras(const char **cursor)
{
    while (scan_text(cursor, "(+") || scan_text(cursor, "[")) {
        *cursor += strcspn(*cursor, ")]");
        *cursor += **cursor != '\0';
    }
    scan_blanks(cursor);
}

static gboolean scan_number(const char **cursor, guint64 *value)
{
    gint64 decimal;
    scan_text(cursor, "-");
    scan_blanks(cursor);
    if (g_str_has_prefix(*cursor, "0x"))
        return scan_hex(cursor, value);
    if (!scan_decimal(cursor, &decimal))
        return FALSE;
    *value = decimal;
    return TRUE;
}

/* A number, or what strace makes of one: a command, flags, NULL, or a struct for a pointer. */
static guint64 value_of(const char *at)
{
    /* A name comes before any that it begins with. */
    static const struct {
        const char *name;
        guint command;
    } commands[] = {
        {"FUTEX_WAIT_BITSET", FUTEX_WAIT_BITSET},
        {"FUTEX_WAIT_REQUEUE_PI", FUTEX_WAIT_REQUEUE_PI},
        {"FUTEX_WAIT", FUTEX_WAIT},
        {"FUTEX_WAKE", FUTEX_WAKE},
        {"FUTEX_LOCK_PI", FUTEX_LOCK_PI},
        {"FUTEX_UNLOCK_PI", FUTEX_UNLOCK_PI},
        {"FUTEX_REQUEUE", FUTEX_REQUEUE},
        {"FUTEX_CMP_REQUEUE", FUTEX_CMP_REQUEUE},
        {"FUTEX_", FUTEX_TRYLOCK_PI}, /* neither waits nor wakes */
    };
    guint64 value = 0;
    if (scan_text(&at, "{") || scan_number(&at, &value))
        return at[-1] == '{' ? 1 : value;
    if (g_strstr_len(at, strcspn(at, ",)}"), "PRIVATE"))
        value = FUTEX_PRIVATE_FLAG;
    for (guint i = 0; i < G_N_ELEMENTS(commands); i++)
        if (scan_text(&at, commands[i].name))
            return value | commands[i].command;
    return value;
}

/* Returns how many there are. */
static guint scan_arguments(const char *at, guint64 args[6])
{
    guint count = 0;
    do {
        args[count++] = value_of(at);
        for (int depth = 0; *at && (depth > 0 || !strchr(",)", *at)); at++)
            depth += (strchr("[{(", *at) != NULL) - (strchr("]})", *at) != NULL);
    } while (count < 6 && scan_text(&at, ","));
    return count;
}

static guint64 field_of(const char *at, const char *label)
{
    at = strstr(at, label);
    return at ? value_of(at + strlen(label)) : 0;
}

/* A futex call's name before `end`, or `syscall_0xNUMBER` from an strace that is older than the
 * call. Otherwise -1. */
static long scan_futex_name(const char **cursor, const char *end)
{
    const char *at = *cursor;
    guint64 raw;
    long number = scan_text(&at, "syscall_") && scan_hex(&at, &raw) && scan_text(&at, end)
                      ? (long)raw
                      : import_scan_call(&at, end);
    if (futex_decode(number, (__u64[6]){0}).role == FUTEX_ROLE_NONE)
        return -1;
    *cursor = at;
    return number;
}

/* futex_waitv and futex_requeue start with `[{val=0, uaddr=0x55d0, flags=...}, ...]`, and go by the
 * first word in it. */
static gboolean scan_futex(Import *import, const char *at, long number, FutexEvent *event)
{
    guint64 args[6] = {0};
    guint count = scan_arguments(at, args);
    /* strace leaves out the value of a PI call, which the kernel ignores. */
    if (number == __NR_futex && (args[1] & FUTEX_COMMAND_MASK) == FUTEX_LOCK_PI && count == 3)
        args[3] = args[2];
    const struct futex_entry first = {field_of(at, "val="), field_of(at, "uaddr="),
                                      field_of(at, "flags="), 0};
    return count > 1 &&
           import_decode_call(import, event, number, args, first.address ? &first : NULL);
}

static void add_event(Strace *strace, const Tracee *tracee, FutexEvent *event)
{
    event->tid = tracee->tid;
    event->key.pid = tracee->pid;
    event->time_ns += strace->time_ns;
    import_add_event(strace->import, event, tracee->name);
}

static int error_of(const char *at)
{
    static const struct {
        const char *name;
        int number;
    } errors[] = {{"EAGAIN", EAGAIN},
                  {"EWOULDBLOCK", EAGAIN},
                  {"ETIMEDOUT", ETIMEDOUT},
                  {"EINTR", EINTR},
                  {"ERESTART_RESTARTBLOCK", FUTEX_ERESTART_RESTARTBLOCK},
                  {"ERESTART", FUTEX_ERESTARTSYS}};
    gboolean unknown = scan_text(&at, "?");
    if (!unknown && !scan_text(&at, "-1"))
        return 0;
    for (guint i = 0; i < G_N_ELEMENTS(errors); i++)
        if (scan_text(&at, errors[i].name))
            return errors[i].number;
    return unknown ? EINTR : EINVAL;
}

static void end_futex(Strace *strace, const Tracee *tracee, const char *result, gboolean same_line)
{
    FutexEvent event = {.type = FUTEX_EVENT_RETURN, .error = error_of(result)};
    const char *at = strrchr(result, '<');
    gint64 duration_ns;
    if (at && scan_text(&at, "<") && scan_seconds(&at, &duration_ns, NULL) && scan_text(&at, ">")) {
        strace->has_durations = event.measured = TRUE;
        event.duration_ns = duration_ns;
        event.time_ns = same_line && strace->time_ns > 0 ? duration_ns : 0;
    } else {
        /* The thread was killed in the call, or -T was not given. */
        strace->lacks_durations |= !scan_text(&result, "?");
        if (same_line || strace->time_ns == 0)
            event.type = FUTEX_EVENT_EXIT;
    }
    add_event(strace, tracee, &event);
}

/* What follows `) = `, or NULL if the call is unfinished. */
static const char *find_result(const char *text)
{
    for (const char *at = strchr(text, ')'); at; at = strchr(at, ')')) {
        at++;
        if (scan_text(&at, "="))
            return at;
    }
    return NULL;
}

static void end_call(Strace *strace, Tracee *tracee, const char *text, gboolean same_line)
{
    const char *result = find_result(text);
    int child;
    if (!result)
        return;
    if (tracee->open == CALL_FUTEX || tracee->open == CALL_RESTART)
        end_futex(strace, tracee, result, same_line);
    else if (tracee->open != CALL_NONE && scan_id(&result, &child))
        tracee_of(strace, child, tracee);
    if (strace->cloning.tid == tracee->tid)
        strace->cloning.open = CALL_NONE;
    tracee->open = CALL_NONE;
}

static void become_program(Tracee *tracee, const char *quoted_path)
{
    g_autofree char *path = g_strndup(quoted_path, strcspn(quoted_path, "\""));
    g_autofree char *name = g_path_get_basename(path);
    tracee->name = intern_text(name);
    if (tracee->pid == 0)
        tracee->pid = tracee->tid;
}

static LineResult begin_call(Strace *strace, Tracee *tracee, const char *at)
{
    FutexEvent event = {.type = FUTEX_EVENT_RESTART};
    long number = scan_futex_name(&at, "(");
    if (number >= 0) {
        if (!scan_futex(strace->import, at, number, &event))
            return LINE_FOREIGN;
        tracee->open = CALL_FUTEX;
    } else if (scan_text(&at, "restart_syscall(<... resuming interrupted futex")) {
        tracee->open = CALL_RESTART;
    } else if (scan_text(&at, "clone") || scan_text(&at, "fork(") || scan_text(&at, "vfork(")) {
        gboolean forks =
            !strstr(at, "CLONE_THREAD") && (!strstr(at, "flags=") || strstr(at, "SIG"));
        tracee->open = forks ? CALL_NEW_PROCESS : CALL_NEW_THREAD;
        strace->cloning = *tracee;
        end_call(strace, tracee, at, TRUE);
        return LINE_PASSED;
    } else {
        if (scan_text(&at, "execve(\""))
            become_program(tracee, at);
        return LINE_PASSED;
    }
    add_event(strace, tracee, &event);
    end_call(strace, tracee, at, TRUE);
    return LINE_RECORD;
}

/* On a terminal strace drops the prefix once a single thread is left, even in mid-call. */
static Tracee *resuming_tracee(Strace *strace, Tracee *named)
{
    if (named->tid != 0 || named->open != CALL_NONE)
        return named;
    GHashTableIter tracees;
    Tracee *tracee;
    g_hash_table_iter_init(&tracees, strace->tracees);
    while (g_hash_table_iter_next(&tracees, NULL, (gpointer *)&tracee))
        if (tracee->open != CALL_NONE)
            return tracee;
    return named;
}

static LineResult resume_call(Strace *strace, Tracee *named, const char *at)
{
    Tracee *tracee = resuming_tracee(strace, named);
    gboolean futex = scan_futex_name(&at, "resumed") >= 0;
    if (futex)
        tracee->open = CALL_FUTEX;
    else if (tracee->open == CALL_FUTEX)
        return LINE_PASSED;
    end_call(strace, tracee, at, FALSE);
    return futex ? LINE_RECORD : LINE_PASSED;
}

/* The rest of a call whose line was broken by a message, or by the program's own output. */
static LineResult continue_call(Strace *strace, const char *line)
{
    Tracee *tracee = g_hash_table_lookup(strace->tracees, GINT_TO_POINTER(strace->last_tid));
    if (!tracee || !strace->line_broken || !find_result(line))
        return LINE_FOREIGN;
    strace->line_broken = FALSE;
    end_call(strace, tracee, line, TRUE);
    return LINE_PASSED;
}

static void forget(Strace *strace, Tracee *tracee)
{
    if (tracee->open == CALL_FUTEX)
        add_event(strace, tracee, &(FutexEvent){.type = FUTEX_EVENT_EXIT});
    g_hash_table_remove(strace->tracees, GINT_TO_POINTER(tracee->tid));
}

static LineResult read_line(gpointer state, const char *line, gboolean cut)
{
    Strace *strace = state;
    if (cut && !g_str_has_suffix(line, ">"))
        return LINE_FOREIGN;
    const char *at = line, *name = NULL;
    int tid = 0;
    scan_thread(&at, &tid, &name);
    gint64 time_ns = scan_time(strace, &at);
    skip_extras(&at);
    gboolean resumes = scan_text(&at, "<..."), exits = !resumes && scan_text(&at, "+++ ");
    gsize length = strspn(at, NAME_BYTES);
    if (!resumes && !exits && !g_str_has_prefix(at, "--- ") && (length == 0 || at[length] != '('))
        return continue_call(strace, line);

    if (time_ns != UNKNOWN)
        strace->time_ns = time_ns;
    strace->last_tid = tid;
    strace->line_broken = !find_result(at) && !g_str_has_suffix(at, "...>");
    Tracee *tracee = tracee_of(strace, tid, &strace->cloning);
    if (name)
        tracee->name = name;
    if (exits) {
        forget(strace, tracee);
        return LINE_PASSED;
    }
    return resumes ? resume_call(strace, tracee, at) : begin_call(strace, tracee, at);
}

static void finish(gpointer state)
{
    Strace *strace = state;
    if (strace->lacks_durations && !strace->has_durations)
        import_refuse(strace->import, "strace did not time the calls; run it with -f -T");
    Capture *result = import_result(strace->import);
    capture_note(result, "strace stops a thread at every syscall, so the program waited "
                         "differently from how it does untraced.");
    if (strace->time_ns == 0)
        capture_note(result, "Blame needs timestamps: add -ttt to strace.");
}

const SavedForm saved_strace = {"'strace -f -T'", create, read_line, finish, free_strace};
