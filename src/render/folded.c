#include "render/folded.h"

#include "render/units.h"

typedef struct {
    gint64 weight;
    char text[];
} Line;

struct Folded {
    GHashTable *lines; /* Line.text -> Line */
};

Folded *folded_new(void)
{
    Folded *folded = g_new(Folded, 1);
    folded->lines = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    return folded;
}

void folded_free(Folded *folded)
{
    if (!folded)
        return;
    g_hash_table_unref(folded->lines);
    g_free(folded);
}

/* The format has no escapes. A semicolon would split the frame, and a number after a space at its
 * end would be read as the first weight of a differential flame graph. */
static void append_frame(GString *text, const char *name)
{
    g_autofree char *safe = g_strstrip(g_strdelimit(units_safe(name), ";", ':'));
    char *space = strrchr(safe, ' ');
    if (space && space[1 + strspn(space + 1, "0123456789.")] == '\0')
        *space = '_';
    g_string_append_printf(text, "%s%s", text->len ? ";" : "", *safe ? safe : "??");
}

void folded_add(Folded *folded, const char *root, const Stack *stack, gint64 weight)
{
    if (weight <= 0)
        return;
    g_autoptr(GString) text = g_string_new(NULL);
    if (root)
        append_frame(text, root);
    if (stack->cut && stack->depth_frames)
        append_frame(text, "[cut]");
    for (guint i = stack->depth_frames; i-- > 0;)
        append_frame(text, stack_frame_label(&stack->frames[i]));
    if (!stack->depth_frames)
        append_frame(text, "[no stack]");

    Line *line = g_hash_table_lookup(folded->lines, text->str);
    if (!line) {
        line = g_malloc0(sizeof *line + text->len + 1);
        memcpy(line->text, text->str, text->len);
        g_hash_table_insert(folded->lines, line->text, line);
    }
    line->weight += weight;
}

static int compare_lines(gconstpointer left, gconstpointer right)
{
    const Line *a = left, *b = right;
    return a->weight == b->weight ? strcmp(a->text, b->text) : a->weight < b->weight ? 1 : -1;
}

void folded_write(const Folded *folded, GString *out)
{
    g_autoptr(GList) lines = g_list_sort(g_hash_table_get_values(folded->lines), compare_lines);
    for (const GList *item = lines; item; item = item->next) {
        const Line *line = item->data;
        g_string_append_printf(out, "%s %" G_GINT64_FORMAT "\n", line->text, line->weight);
    }
}
