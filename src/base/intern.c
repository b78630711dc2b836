#include "base/intern.h"

const char *intern_text(const char *text)
{
    if (!text)
        return NULL;
    /* Not g_intern_string, whose table leaks as it grows. Only the main thread comes here. */
    static GStringChunk *pool;
    if (!pool)
        pool = g_string_chunk_new(65536);
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return g_string_chunk_insert_const(pool, valid);
}

const char *intern_printf(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    return intern_text(text);
}
