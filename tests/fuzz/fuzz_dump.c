/* Any bytes as a saved dump, through every view and format. */
#include "tools/stacks/dump.h"
#include "tools/stacks/view.h"

#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    g_autoptr(Input) input = input_from_bytes("input", data, bytes);
    g_autoptr(StackGroups) stacks = stack_groups_new(NULL);
    g_autoptr(GString) out = g_string_new(NULL);
    dump_read(input, stacks, NULL);
    for (Grouping view = GROUP_BY_ENTRY; view <= GROUP_BY_STACK; view++) {
        g_autoptr(GPtrArray) rows = stack_groups_view(stacks, view, 3);
        gint64 count = 0;
        for (guint i = 0; i < rows->len; i++)
            count += ((StackRow *)rows->pdata[i])->count;
        g_assert_cmpint(count, ==, stacks->count);
        stacks_view_text(stacks, view, 3, out);
        stacks_view_folded(stacks, view, 3, out);
    }
    stacks_view_json(stacks, G_MAXINT, out);
    g_assert_true(g_utf8_validate(out->str, (gssize)out->len, NULL));
    g_assert_null(strchr(out->str, '\033'));
    return 0;
}
