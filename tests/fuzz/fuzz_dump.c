/* Any bytes as a saved dump, through every view and format. */
#include "report/crowdview.h"
#include "vitals/dump.h"

#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    FILE *input = bytes ? fmemopen((void *)data, bytes, "r") : NULL;
    if (!input)
        return 0;
    g_autoptr(Crowd) crowd = crowd_new(NULL);
    g_autoptr(GString) out = g_string_new(NULL);
    dump_read(input, "input", crowd, NULL);
    fclose(input);
    for (CrowdView view = CROWD_BY_ENTRY; view <= CROWD_BY_STACK; view++) {
        g_autoptr(GPtrArray) rows = crowd_view(crowd, view, 3);
        gint64 count = 0;
        for (guint i = 0; i < rows->len; i++)
            count += ((CrowdRow *)rows->pdata[i])->count;
        g_assert_cmpint(count, ==, crowd->count);
        crowdview_text(crowd, view, 3, out);
        crowdview_folded(crowd, view, 3, out);
    }
    crowdview_json(crowd, G_MAXINT, out);
    g_assert_true(g_utf8_validate(out->str, (gssize)out->len, NULL));
    g_assert_null(strchr(out->str, '\033'));
    return 0;
}
