#include "collect/watch/mi.h"

int LLVMFuzzerTestOneInput(const guint8 *data, size_t bytes)
{
    g_autofree char *line = g_strndup((const char *)data, bytes);
    if (line)
        mi_free(mi_parse(line));
    return 0;
}
