#include "report/units.h"

#include <math.h>

/* Three significant digits, in the first unit that leaves the figure under 1000. */
static Figure scaled(double value, const char *const *units)
{
    for (; value >= 999.5 && units[1]; units++)
        value /= 1000;
    int decimals = (value < 9.995) + (value < 99.95);
    Figure figure;
    g_snprintf(figure.text, sizeof figure.text, "%.*f %s", decimals, value, *units);
    return figure;
}

Figure units_time(gint64 ns)
{
    static const char *const units[] = {"ns", "us", "ms", "s", NULL};
    if (ns >= 1000)
        return scaled((double)ns, units);
    Figure figure = {"-"};
    if (ns >= 0)
        g_snprintf(figure.text, sizeof figure.text, ns ? "%d ns" : "%d", (int)ns);
    return figure;
}

Figure units_count(gint64 count)
{
    static const char *const units[] = {"", "k", "M", "G", "T", NULL};
    if (count >= 100000)
        return scaled((double)count, units);
    Figure figure = {"-"};
    if (count >= 0)
        g_snprintf(figure.text, sizeof figure.text, "%d", (int)count);
    return figure;
}

Figure units_share(double part, double whole)
{
    if (!(part >= 0 && whole > 0))
        return (Figure){"-"};
    double percent = 100 * part / whole;
    if (percent > 0 && percent < 0.5)
        return (Figure){"<1%"};
    Figure figure;
    g_snprintf(figure.text, sizeof figure.text, "%.0f%%", round(percent));
    return figure;
}

/* Format characters take in the bidirectional overrides and the invisible joiners. */
static gboolean is_hidden(gunichar c)
{
    GUnicodeType type = g_unichar_type(c);
    return type == G_UNICODE_CONTROL || type == G_UNICODE_FORMAT ||
           type == G_UNICODE_LINE_SEPARATOR || type == G_UNICODE_PARAGRAPH_SEPARATOR;
}

void units_append_safe(GString *out, const char *text)
{
    while (text && *text) {
        gunichar c = g_utf8_get_char_validated(text, -1);
        if (!g_unichar_validate(c)) {
            g_string_append_printf(out, "\\x%02x", (guchar)*text++);
            continue;
        }
        if (is_hidden(c))
            g_string_append_printf(out, c < 0x80 ? "\\x%02x" : "\\u%04x", c);
        else
            g_string_append_unichar(out, c);
        text = g_utf8_next_char(text);
    }
}

char *units_safe(const char *text)
{
    GString *out = g_string_new(NULL);
    units_append_safe(out, text);
    return g_string_free(out, FALSE);
}

guint units_columns(const char *text)
{
    guint columns = 0;
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar c = g_utf8_get_char(text);
        if (!g_unichar_iszerowidth(c))
            columns += g_unichar_iswide(c) ? 2 : 1;
    }
    return columns;
}
