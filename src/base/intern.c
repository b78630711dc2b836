#include "base/intern.h"

#define MAX_THREAD_NAMES 20000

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

const char *intern_thread(const char *name)
{
    static GHashTable *names;
    if (!names)
        names = g_hash_table_new(g_str_hash, g_str_equal);
    const char *known = name ? g_hash_table_lookup(names, name) : NULL;
    if (known || !name)
        return known;
    guint count = g_hash_table_size(names);
    int stem = count < 2 * MAX_THREAD_NAMES ? (int)strcspn(name, "0123456789") : 0;
    known = count < MAX_THREAD_NAMES || !name[stem] ? intern_text(name)
                                                    : intern_printf("%.*s*", stem, name);
    g_hash_table_add(names, (gpointer)known);
    return known;
}

const char *intern_printf(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    return intern_text(text);
}
