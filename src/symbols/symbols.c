#include "symbols/symbols.h"

#include "symbols/dataname.h"
#include "symbols/sources.h"
#include "symbols/tailcalls.h"
#include "symbols/unwind.h"

/* An interned stack. One that came already named has no places. */
typedef struct {
    StackId id;
    gboolean cut;
    guint count;
    Place *places;
    Stack *named; /* NULL until it is asked for */
} Trace;

struct Symbols {
    Target *target;
    char **debug_dirs;
    Spaces *spaces;       /* NULL without a target */
    TailCalls *tailcalls; /* likewise */
    Sources *sources;
    GPtrArray *traces;     /* Trace, by id */
    GHashTable *by_places; /* set of Trace */
    GHashTable *by_names;  /* Stack -> Trace */
};

static guint hash_trace(gconstpointer data)
{
    const Trace *trace = data;
    guint hash = trace->count;
    for (guint i = 0; i < trace->count; i++)
        hash = hash * 31 + trace->places[i].address;
    return hash;
}

static gboolean traces_equal(gconstpointer left, gconstpointer right)
{
    const Trace *a = left, *b = right;
    if (a->count != b->count || a->cut != b->cut)
        return FALSE;
    for (guint i = 0; i < a->count; i++)
        if (a->places[i].address != b->places[i].address ||
            a->places[i].module != b->places[i].module || a->places[i].exact != b->places[i].exact)
            return FALSE;
    return TRUE;
}

static void free_trace(gpointer data)
{
    Trace *trace = data;
    stack_unref(trace->named);
    g_free(trace->places);
    g_free(trace);
}

static Trace *add_trace(Symbols *symbols)
{
    Trace *trace = g_new0(Trace, 1);
    trace->id = symbols->traces->len;
    g_ptr_array_add(symbols->traces, trace);
    return trace;
}

gboolean symbols_check_options(const SymbolsOptions *options, GError **error)
{
    return !options->debuginfod || debugfile_check_debuginfod(error);
}

void symbols_aim(Symbols *symbols, Target *target, const SymbolsOptions *options)
{
    symbols->target = target;
    symbols->debug_dirs = options ? g_strdupv(options->debug_dirs) : NULL;
    DebugSearch search = {.dirs = symbols->debug_dirs,
                          .debuginfod = options && options->debuginfod,
                          .skip_libc_dwarf = options && options->skip_libc_dwarf};
    symbols->spaces = spaces_new(target, &search);
    symbols->tailcalls = tailcalls_new(spaces_all_modules(symbols->spaces));
}

Symbols *symbols_new(Target *target, const SymbolsOptions *options)
{
    Symbols *symbols = g_new0(Symbols, 1);
    if (target)
        symbols_aim(symbols, target, options);
    symbols->sources = sources_new();
    symbols->traces = g_ptr_array_new_with_free_func(free_trace);
    symbols->by_places = g_hash_table_new(hash_trace, traces_equal);
    symbols->by_names = g_hash_table_new(stack_hash, stack_equal);
    add_trace(symbols); /* STACK_NONE */
    return symbols;
}

void symbols_free(Symbols *symbols)
{
    if (!symbols)
        return;
    g_hash_table_unref(symbols->by_names);
    g_hash_table_unref(symbols->by_places);
    g_ptr_array_unref(symbols->traces);
    sources_free(symbols->sources);
    g_clear_pointer(&symbols->tailcalls, tailcalls_free);
    g_clear_pointer(&symbols->spaces, spaces_free);
    g_strfreev(symbols->debug_dirs);
    g_free(symbols);
}

void symbols_refresh(Symbols *symbols, int pid)
{
    if (symbols->spaces)
        spaces_refresh(symbols->spaces, pid);
}

static StackId intern_places(Symbols *symbols, Place *places, guint count, gboolean cut)
{
    if (count == 0)
        return STACK_NONE;
    Trace wanted = {.cut = !!cut, .count = count, .places = places};
    Trace *trace = g_hash_table_lookup(symbols->by_places, &wanted);
    if (!trace) {
        trace = add_trace(symbols);
        trace->cut = wanted.cut;
        trace->count = count;
        trace->places = g_memdup2(places, count * sizeof *places);
        g_hash_table_add(symbols->by_places, trace);
    }
    return trace->id;
}

StackId symbols_unwind(Symbols *symbols, const Snapshot *snapshot)
{
    if (!symbols->spaces)
        return STACK_NONE;
    Place places[UNWIND_MAX_FRAMES];
    gboolean cut;
    guint count = unwind_walk(symbols->spaces, symbols->target, snapshot, places, &cut);
    return intern_places(symbols, places, count, cut);
}

StackId symbols_intern_named(Symbols *symbols, Stack *stack)
{
    Trace *trace = g_hash_table_lookup(symbols->by_names, stack);
    if (!trace) {
        trace = add_trace(symbols);
        trace->named = stack_ref(stack);
        g_hash_table_insert(symbols->by_names, stack, trace);
    }
    return trace->id;
}

gboolean symbols_is_cut(const Symbols *symbols, StackId id)
{
    const Trace *trace = symbols->traces->pdata[id];
    return trace->named ? trace->named->cut : trace->cut;
}

/* A function shows once where it went on in a part of its own. */
static void append_frames(Stack *stack, const GArray *frames, gboolean after_part)
{
    for (guint i = 0; i < frames->len; i++) {
        const Frame *frame = &g_array_index(frames, Frame, i);
        const Frame *last = stack->depth_frames ? &stack->frames[stack->depth_frames - 1] : NULL;
        if (i || !last || !frame->function || frame->function != last->function ||
            !(after_part || last->tail_call))
            stack_append(stack, frame);
    }
}

Stack *symbols_name(Symbols *symbols, StackId id)
{
    Trace *trace = symbols->traces->pdata[id < symbols->traces->len ? id : STACK_NONE];
    if (trace->named)
        return trace->named;
    trace->named = stack_new();
    trace->named->cut = trace->cut;
    for (guint i = 0; i < trace->count; i++) {
        const Place *place = &trace->places[i];
        gboolean after_part = i > 0 && module_is_part(place - 1);
        if (i > 0 && place->module)
            append_frames(trace->named, tailcalls_between(symbols->tailcalls, place - 1, place),
                          after_part);
        if (place->module)
            append_frames(trace->named, module_frames(place), after_part);
        else
            stack_append(trace->named, &(Frame){.offset = place->address});
    }
    return trace->named;
}

StackId symbols_stack_count(const Symbols *symbols)
{
    return symbols->traces->len;
}

gboolean symbols_name_data(Symbols *symbols, int pid, guint64 address, DataName *name)
{
    *name = (DataName){.start = address};
    guint64 in_file;
    Module *module =
        symbols->spaces ? spaces_find_data(symbols->spaces, pid, address, &in_file) : NULL;
    if (module)
        dataname_describe(module, in_file, name);
    return module != NULL;
}

void symbols_add_source(Symbols *symbols, Stack *stack)
{
    for (guint i = 0; i < stack->depth_frames; i++) {
        Frame *frame = &stack->frames[i];
        if (!frame->file || frame->source)
            continue;
        const AccessRights *rights =
            symbols->spaces ? spaces_rights_of(symbols->spaces, frame->module) : NULL;
        frame->source = sources_line(symbols->sources, rights, frame->file, frame->line);
    }
}

void symbols_binaries(Symbols *symbols, int pid, gboolean thorough, GArray *binaries)
{
    if (symbols->spaces)
        spaces_binaries(symbols->spaces, pid, thorough, binaries);
}

GArray *symbols_processes(const Symbols *symbols)
{
    GArray *pids = g_array_new(FALSE, FALSE, sizeof(int));
    if (symbols->spaces)
        spaces_processes(symbols->spaces, pids);
    return pids;
}
