#include "tools/stalls/view.h"

#include "render/units.h"
#include "store/json_value.h"

#define CELL_COLUMNS 7

void stalls_view_preface(const StallEvents *events, const char *scope, gboolean user_only,
                         GString *out)
{
    g_string_append(out, "Millions of stalled cycles in each interval, for ");
    units_append_safe(out, scope);
    g_string_append(out, ".\n");
    for (StallColumn column = 0; column < STALL_COLUMNS; column++) {
        const StallEvent *event = &events->events[column];
        if (!event->name)
            continue;
        g_string_append_printf(out, "  %-6s", stall_events_columns[column]);
        units_append_safe(out, event->name);
        if (event->per_cycle > 1)
            g_string_append_printf(out, " / %u", event->per_cycle);
        g_string_append_c(out, '\n');
    }
    g_string_append(out,
                    "The largest column after ALL is what the CPU waits for. Causes overlap, so "
                    "SUM\nmay exceed ALL. - is not counted here, and ~ is scaled up from part of "
                    "the time.\n");
    if (user_only)
        g_string_append(out, "User space only: as root, cycles in the kernel count too.\n");
    g_string_append_c(out, '\n');
}

void stalls_view_header(GString *out)
{
    for (StallColumn column = 0; column < STALL_COLUMNS; column++)
        g_string_append_printf(out, "%*s ", CELL_COLUMNS, stall_events_columns[column]);
    g_string_append_printf(out, "%*s\n", CELL_COLUMNS, "SUM");
}

static void append_millions(GString *out, gint64 cycles)
{
    double millions = cycles / 1e6;
    if (cycles < 0)
        g_string_append_printf(out, "%*s", CELL_COLUMNS, "-");
    else
        g_string_append_printf(out, "%*.*f", CELL_COLUMNS, millions < 10000 ? 1 : 0, millions);
}

void stalls_view_row(const StallRow *row, GString *out)
{
    for (StallColumn column = 0; column < STALL_COLUMNS; column++) {
        append_millions(out, row->cycles[column]);
        g_string_append_c(out, ' ');
    }
    append_millions(out, row->sum_cycles);
    g_string_append(out, row->scaled ? " ~\n" : "\n");
}

static void set_column(json_t *object, StallColumn column, json_t *value)
{
    g_autofree char *key = g_ascii_strdown(stall_events_columns[column], -1);
    json_object_set_new(object, key, value);
}

json_t *stalls_view_json_preface(const StallEvents *events, const char *scope, gboolean user_only)
{
    json_t *names = json_object();
    for (StallColumn column = 0; column < STALL_COLUMNS; column++)
        set_column(names, column, jsonvalue_text(events->events[column].name));
    return json_pack("{s:i, s:o, s:o, s:b, s:o}", "format", 1, "scope", jsonvalue_text(scope),
                     "cpu_model", jsonvalue_text(events->cpu), "user_only", user_only, "events",
                     names);
}

json_t *stalls_view_json_row(const StallRow *row, gint64 duration_ns)
{
    json_t *cycles = json_object();
    for (StallColumn column = 0; column < STALL_COLUMNS; column++)
        set_column(cycles, column, jsonvalue_figure(row->cycles[column]));
    json_object_set_new(cycles, "sum", jsonvalue_figure(row->sum_cycles));
    return json_pack("{s:o, s:b, s:o}", "duration_ns", jsonvalue_figure(duration_ns), "scaled",
                     row->scaled, "cycles", cycles);
}
