/* Symbols come from the target and from other tools' files. */
#include "symbols/demangle.h"

#include <glib.h>

int LLVMFuzzerTestOneInput(const guint8 *data, gsize bytes)
{
    g_autofree char *symbol = g_strndup((const char *)data, bytes);
    /* The mangled forms are libiberty's to parse. */
    if (!symbol || symbol[0] == '_')
        return 0;
    g_autofree char *name = demangle_copy(symbol);
    g_assert(*name || !*symbol);
    return 0;
}
