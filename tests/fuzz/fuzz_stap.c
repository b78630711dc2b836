/* Whatever stap prints, on stdout or on stderr. */
#include "collect/stap/messages.h"
#include "collect/stap/output.h"

#include <stdint.h>

static Resource plain_key(G_GNUC_UNUSED gpointer data, int pid, guint64 address)
{
    return resource_futex(pid, address);
}

static void read_snapshot(G_GNUC_UNUSED gpointer data, G_GNUC_UNUSED Resource key, Sample *sample,
                          const Snapshot *snapshot)
{
    g_assert(sample->side < SIDE_COUNT && sample->weight_ns >= 0);
    g_free(g_memdup2(snapshot->stack, snapshot->stack_bytes));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(Capture) capture = capture_new();
    g_autoptr(StapOutput) output =
        stapoutput_new(capture, &(StapHooks){plain_key, read_snapshot, NULL});
    stapoutput_feed(output, (const char *)data, size / 2);
    stapoutput_feed(output, (const char *)data + size / 2, size - size / 2);

    g_autofree char *messages = g_strndup((const char *)data, size);
    g_autoptr(GError) error = NULL;
    stapmessages_explain(messages, "6.1", &error);
    g_assert(error && stapmessages_skipped_probes(messages) >= 0);
    return 0;
}
