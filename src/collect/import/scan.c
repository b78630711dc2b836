#include "collect/import/scan.h"

#include "base/clock.h"

#define MAX_DECIMAL_DIGITS 18
#define MAX_HEX_DIGITS 16
#define MAX_ID 4194304 /* the kernel's PID_MAX_LIMIT */
#define MAX_SECONDS G_GINT64_CONSTANT(4000000000)

void scan_blanks(const char **cursor)
{
    while (**cursor == ' ' || **cursor == '\t')
        ++*cursor;
}

gboolean scan_text(const char **cursor, const char *text)
{
    const char *at = *cursor;
    scan_blanks(&at);
    gsize length = strlen(text);
    if (strncmp(at, text, length) != 0)
        return FALSE;
    *cursor = at + length;
    return TRUE;
}

gboolean scan_decimal(const char **cursor, gint64 *value)
{
    const char *at = *cursor;
    scan_blanks(&at);
    gsize digits = strspn(at, "0123456789");
    if (digits == 0 || digits > MAX_DECIMAL_DIGITS)
        return FALSE;
    for (*value = 0; digits > 0; digits--)
        *value = *value * 10 + (*at++ - '0');
    *cursor = at;
    return TRUE;
}

gboolean scan_hex(const char **cursor, guint64 *value)
{
    const char *at = *cursor;
    scan_blanks(&at);
    if (at[0] == '0' && g_ascii_tolower(at[1]) == 'x')
        at += 2;
    gsize digits = strspn(at, "0123456789abcdefABCDEF");
    if (digits == 0 || digits > MAX_HEX_DIGITS)
        return FALSE;
    for (*value = 0; digits > 0; digits--)
        *value = *value << 4 | g_ascii_xdigit_value(*at++);
    *cursor = at;
    return TRUE;
}

gboolean scan_id(const char **cursor, int *id)
{
    const char *at = *cursor;
    gint64 value;
    if (!scan_decimal(&at, &value) || value > MAX_ID)
        return FALSE;
    *id = (int)value;
    *cursor = at;
    return TRUE;
}

gboolean scan_seconds(const char **cursor, gint64 *value_ns, int *digits)
{
    const char *at = *cursor;
    gint64 seconds;
    if (!scan_decimal(&at, &seconds) || seconds > MAX_SECONDS)
        return FALSE;
    *value_ns = seconds * NS_PER_S;
    int count = 0;
    if ((at[0] == '.' || at[0] == ',') && g_ascii_isdigit(at[1])) {
        gint64 unit_ns = NS_PER_S;
        for (at++; g_ascii_isdigit(*at); at++, count++) {
            unit_ns /= 10;
            *value_ns += (*at - '0') * unit_ns;
        }
    }
    if (digits)
        *digits = count;
    *cursor = at;
    return TRUE;
}
