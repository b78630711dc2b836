#include "os/kallsyms.h"

#include "base/intern.h"

/* The file gives no sizes. An address further than this from a symbol is in unlisted code. */
#define MAX_FUNCTION_BYTES 65536

typedef struct {
    guint64 address;
    const char *name;
} Symbol;

struct Kallsyms {
    char *text;
    GArray *symbols; /* by address; the names point into the text */
};

static int by_address(gconstpointer left, gconstpointer right)
{
    const Symbol *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

Kallsyms *kallsyms_read(void)
{
    Kallsyms *kallsyms = g_new0(Kallsyms, 1);
    kallsyms->symbols = g_array_new(FALSE, FALSE, sizeof(Symbol));
    g_file_get_contents("/proc/kallsyms", &kallsyms->text, NULL, NULL);
    /* "ADDRESS TYPE NAME", then perhaps a tab and a module. */
    for (char *rest = kallsyms->text, *line; (line = strsep(&rest, "\n"));) {
        guint64 address = g_ascii_strtoull(line, &line, 16);
        if (!address || strlen(line) < strlen(" t x") || !strchr("tTwW", line[1]))
            continue;
        line += strlen(" t ");
        Symbol symbol = {address, strsep(&line, "\t")};
        g_array_append_val(kallsyms->symbols, symbol);
    }
    g_array_sort(kallsyms->symbols, by_address);
    return kallsyms;
}

void kallsyms_free(Kallsyms *kallsyms)
{
    if (!kallsyms)
        return;
    g_array_unref(kallsyms->symbols);
    g_free(kallsyms->text);
    g_free(kallsyms);
}

const char *kallsyms_name(const Kallsyms *kallsyms, guint64 address)
{
    const Symbol *symbols = (const Symbol *)kallsyms->symbols->data;
    guint low = 0, high = kallsyms->symbols->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (symbols[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0 || address - symbols[low - 1].address > MAX_FUNCTION_BYTES)
        return NULL;
    return intern_text(symbols[low - 1].name);
}
