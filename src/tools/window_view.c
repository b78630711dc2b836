#include "tools/window_view.h"

#include "render/soundness.h"
#include "render/units.h"
#include "store/json_value.h"

#define WRAP_COLUMNS 100

void windowview_heading(const Window *window, const char *how, GString *out)
{
    units_append_safe(out, window->command);
    g_string_append_printf(out, " (pid %d): %s %s", window->pid,
                           units_time(window->duration_ns).text, how);
    if (window->exited)
        g_string_append(out, ", until it exited");
    if (window->exited && window->exit_status != UNKNOWN)
        g_string_append_printf(out, " with status %d", (int)window->exit_status);
    g_string_append(out, "\n\n");
}

void windowview_paragraph(GString *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *safe = units_safe(text);
    g_auto(GStrv) words = g_strsplit(safe, " ", -1);
    guint column = 0;
    for (char **word = words; *word; word++) {
        guint width = units_columns(*word);
        if (column > 0) {
            column = column + 1 + width > WRAP_COLUMNS ? 0 : column + 1;
            g_string_append_c(out, column ? ' ' : '\n');
        }
        g_string_append(out, *word);
        column += width;
    }
    g_string_append_c(out, '\n');
}

void windowview_footing(const Window *window, const Quality *quality, GString *out)
{
    g_autoptr(GString) footing = g_string_new(NULL);
    for (guint i = 0; i < window->notes->len; i++)
        windowview_paragraph(footing, "%s", (const char *)window->notes->pdata[i]);
    soundness_describe(quality, footing);
    if (footing->len > 0)
        g_string_append_printf(out, "\n%s", footing->str);
}

json_t *windowview_json(const Window *window, const Quality *quality)
{
    json_t *notes = json_array();
    for (guint i = 0; i < window->notes->len; i++)
        json_array_append_new(notes, jsonvalue_text(window->notes->pdata[i]));
    return json_pack("{si s{si so sb so} sI so so}", "format", 1, "target", "pid", window->pid,
                     "command", jsonvalue_text(window->command), "exited", window->exited,
                     "exit_status", jsonvalue_figure(window->exit_status), "duration_ns",
                     (json_int_t)window->duration_ns, "notes", notes, "quality",
                     jsonvalue_quality(quality));
}
