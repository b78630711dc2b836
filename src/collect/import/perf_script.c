/* `perf script` with the futex or raw syscall tracepoints:
 *
 *     NAME [PID/]TID [CPU] SECONDS: EVENT: ARGUMENTS
 *         ADDRESS SYMBOL+0xOFFSET (MODULE)
 */
#include "base/intern.h"
#include "collect/import/import.h"
#include "collect/import/scan.h"
#include "symbols/demangle.h"

#include <sys/syscall.h>

/* perf reports a loss where it ends. Events are held back so that it can go where it began. */
#define HELD_EVENTS 65536
#define MAX_HEADING_BYTES 256
#define MAX_ERRNO 4095
#define KERNEL_START G_GUINT64_CONSTANT(0xffff800000000000)

typedef struct {
    FutexEvent event;
    const char *name;
    int cpu;
} Entry;

typedef struct {
    Import *import;
    GArray *held;   /* Entry */
    GArray *frames; /* Frame, of the last entry */
    gboolean in_event, wants_frames;
    gboolean has_stacks, has_calls, has_returns;
} Script;

static gpointer create(Import *import)
{
    Script *script = g_new0(Script, 1);
    script->import = import;
    script->held = g_array_new(FALSE, FALSE, sizeof(Entry));
    script->frames = g_array_new(FALSE, FALSE, sizeof(Frame));
    return script;
}

static void free_script(gpointer state)
{
    Script *script = state;
    g_array_unref(script->held);
    g_array_unref(script->frames);
    g_free(script);
}

/* What follows the name. Returns the rest of the line, or NULL. */
static const char *scan_ids(const char *at, Entry *entry)
{
    FutexEvent *event = &entry->event;
    gint64 period;
    int digits;
    if (!scan_id(&at, &event->tid))
        return NULL;
    if (scan_text(&at, "/")) {
        event->key.pid = event->tid;
        if (!scan_id(&at, &event->tid))
            return NULL;
    }
    if (scan_text(&at, "[") && !(scan_id(&at, &entry->cpu) && scan_text(&at, "]")))
        return NULL;
    if (!scan_seconds(&at, &event->time_ns, &digits) || digits == 0 || !scan_text(&at, ":"))
        return NULL;
    scan_decimal(&at, &period);
    return at;
}

/* The name may hold spaces and digits, so each word is tried as the id. */
static const char *scan_heading(const char *line, Entry *entry)
{
    for (const char *at = line; *at && at - line < MAX_HEADING_BYTES; at++) {
        if (!g_ascii_isdigit(*at) || (at > line && !g_ascii_isspace(at[-1])))
            continue;
        *entry = (Entry){.cpu = -1};
        const char *rest = scan_ids(at, entry);
        if (rest) {
            g_autofree char *name = g_strchomp(g_strndup(line, at - line));
            entry->name = *name ? intern_text(name) : NULL;
            return rest;
        }
    }
    return NULL;
}

/* `uaddr: 0x55d0, op: 0x80, ...` or `55d0, 80, ...`. Returns how many there were. */
static guint scan_arguments(const char *at, guint64 args[6])
{
    guint count = 0;
    do {
        scan_blanks(&at);
        gsize label = strspn(at, "abcdefghijklmnopqrstuvwxyz0123456789_");
        at += at[label] == ':' ? label + 1 : 0;
        if (!scan_hex(&at, &args[count]))
            break;
        /* Some kernels add the word's value after its address. */
        at += strcspn(at, ",");
    } while (++count < 6 && scan_text(&at, ","));
    return count;
}

static LineResult scan_call(Import *import, const char *at, gint64 number, FutexEvent *event)
{
    guint64 args[6] = {0};
    guint count = scan_arguments(at, args);
    if (!import_decode_call(import, event, number, args, NULL))
        return LINE_PASSED;
    return count > 3 || number == SYS_restart_syscall ? LINE_RECORD : LINE_FOREIGN;
}

static LineResult set_return(gint64 number, gint64 result, FutexEvent *event)
{
    if (!event_of_syscall(event, number, (guint64[6]){0}, NULL))
        return LINE_PASSED;
    event->type = FUTEX_EVENT_RETURN;
    event->error = result < 0 && result >= -MAX_ERRNO ? -result : 0;
    return LINE_RECORD;
}

static LineResult scan_event(Import *import, const char *at, gboolean cut, FutexEvent *event)
{
    gint64 number, value;
    guint64 bits;
    if (scan_text(&at, "syscalls:sys_enter_")) {
        number = import_scan_call(&at, ":");
        return scan_call(import, at, number, event);
    }
    if (scan_text(&at, "syscalls:sys_exit_")) {
        number = import_scan_call(&at, ":");
        /* A line that is cut off inside an error looks like a count of woken threads. */
        if (number >= 0 && (!scan_hex(&at, &bits) || (cut && at[-1] == 'f')))
            return LINE_FOREIGN;
        return number < 0 ? LINE_PASSED : set_return(number, (gint64)bits, event);
    }
    if (scan_text(&at, "raw_syscalls:sys_enter:") && scan_text(&at, "NR") &&
        scan_decimal(&at, &number) && scan_text(&at, "("))
        return scan_call(import, at, number, event);
    if (scan_text(&at, "raw_syscalls:sys_exit:") && scan_text(&at, "NR") &&
        scan_decimal(&at, &number) && scan_text(&at, "=")) {
        gboolean failed = scan_text(&at, "-");
        if (!scan_decimal(&at, &value) || (cut && failed))
            return LINE_FOREIGN;
        return set_return(number, failed ? -value : value, event);
    }
    return cut ? LINE_FOREIGN : LINE_PASSED;
}

static gboolean scan_frame(const char *at, Frame *frame)
{
    if (!scan_hex(&at, &frame->offset) || !g_ascii_isspace(*at) || !g_str_has_suffix(at, ")"))
        return FALSE;
    g_autofree char *symbol = g_strdup(at);
    symbol[strlen(symbol) - 1] = '\0';
    if (g_str_has_suffix(symbol, " (deleted)"))
        symbol[strlen(symbol) - strlen(" (deleted)")] = '\0';
    char *module = g_strrstr(symbol, " (");
    if (!module)
        return FALSE;
    *module = '\0';
    module += strlen(" (");
    frame->inlined = strcmp(module, "inlined") == 0;
    if (!frame->inlined && strcmp(module, "[unknown]") != 0)
        frame->module = intern_text(module);
    char *offset = g_strrstr(symbol, "+0x");
    if (offset)
        *offset = '\0';
    if (*g_strstrip(symbol) && strcmp(symbol, "[unknown]") != 0)
        frame->function = demangle_short(symbol);
    return TRUE;
}

/* perf prints no module for an inlined frame, and calls a function inlined if its symbol has
 * another name, as many of libc's do. Frames at one address share a module. */
static void fill_modules(Frame *frames, guint count)
{
    for (guint first = 0, last; first < count; first = last + 1) {
        for (last = first; last + 1 < count && frames[last].inlined &&
                           frames[last + 1].offset == frames[first].offset;)
            last++;
        Frame *outer = &frames[last];
        if (outer->inlined && first > 0 && outer->function && outer->function[0] == '_')
            outer->module = frames[first - 1].module;
        outer->inlined = FALSE;
        for (guint i = first; i < last; i++)
            frames[i].module = outer->module;
    }
}

static gboolean ends_at_entry(const Stack *stack)
{
    const Frame *last = &stack->frames[stack->depth_frames - 1];
    if (last->function)
        return strstr(last->function, "clone") || strcmp(last->function, "_start") == 0;
    return stack->depth_frames > 2 && last->module && strstr(last->module, "/libc.so");
}

static void end_event(Script *script)
{
    GArray *frames = script->frames;
    if (frames->len > 0) {
        fill_modules(&g_array_index(frames, Frame, 0), frames->len);
        g_autoptr(Stack) stack = stack_new();
        for (guint i = 0; i < frames->len; i++)
            stack_append(stack, &g_array_index(frames, Frame, i));
        stack->cut = !ends_at_entry(stack);
        g_array_index(script->held, Entry, script->held->len - 1).event.stack =
            symbols_intern_named(import_symbols(script->import), stack);
        script->has_stacks = TRUE;
    }
    g_array_set_size(frames, 0);
    script->wants_frames = FALSE;
}

static void release(Script *script, guint count)
{
    for (guint i = 0; i < count; i++) {
        const Entry *entry = &g_array_index(script->held, Entry, i);
        import_add_event(script->import, &entry->event, entry->name);
    }
    g_array_remove_range(script->held, 0, count);
}

/* The buffer of that CPU filled some time after the last event that it has given. */
static void add_loss(Script *script, Entry *loss, gint64 count)
{
    Quality *quality = &import_result(script->import)->quality;
    quality->lost_events = MIN(quality->lost_events + count, G_MAXINT64 / 2);
    GArray *held = script->held;
    guint after = loss->cpu < 0 ? 0 : held->len;
    while (after > 0 && g_array_index(held, Entry, after - 1).cpu != loss->cpu)
        after--;
    gint64 end_ns = loss->event.time_ns, start_ns = end_ns;
    if (held->len > 0)
        start_ns = MIN(g_array_index(held, Entry, MAX(after, 1) - 1).event.time_ns, end_ns);
    loss->event = (FutexEvent){
        .type = FUTEX_EVENT_LOSS, .time_ns = start_ns, .duration_ns = end_ns - start_ns};
    g_array_insert_val(held, after, *loss);
}

static LineResult read_line(gpointer state, const char *line, gboolean cut)
{
    Script *script = state;
    Entry entry;
    const char *rest = scan_heading(line, &entry);
    if (!rest) {
        Frame frame = {0};
        if (!script->in_event || !scan_frame(line, &frame))
            return LINE_FOREIGN;
        if (script->wants_frames && frame.offset < KERNEL_START &&
            script->frames->len < IMPORT_MAX_FRAMES)
            g_array_append_val(script->frames, frame);
        return LINE_PASSED;
    }
    end_event(script);
    script->in_event = TRUE;
    if (script->held->len >= 2 * HELD_EVENTS)
        release(script, HELD_EVENTS);
    gint64 lost;
    if (scan_text(&rest, "PERF_RECORD_LOST") && scan_text(&rest, "lost") &&
        scan_decimal(&rest, &lost)) {
        add_loss(script, &entry, lost);
        return LINE_PASSED;
    }
    LineResult result = scan_event(script->import, rest, cut, &entry.event);
    if (result == LINE_RECORD) {
        g_array_append_val(script->held, entry);
        script->wants_frames = entry.event.type != FUTEX_EVENT_RETURN;
        script->has_returns |= entry.event.type == FUTEX_EVENT_RETURN;
        script->has_calls |= entry.event.type != FUTEX_EVENT_RETURN;
    }
    return result;
}

static void finish(gpointer state)
{
    Script *script = state;
    end_event(script);
    release(script, script->held->len);
    if (!script->has_calls || !script->has_returns)
        import_refuse(script->import, "a wait needs both its ends; record with "
                                      "-e syscalls:sys_enter_futex -e syscalls:sys_exit_futex");
    capture_note(import_result(script->import), "%s",
                 script->has_stacks
                     ? "perf's stacks lack a function that ends with the unlock, so a holder may "
                       "be shown as its caller."
                     : "The file has no stacks. For those, record with --call-graph dwarf.");
}

const SavedForm saved_perf_script = {"'perf script' with futex events", create, read_line, finish,
                                     free_script};
