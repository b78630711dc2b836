#include "collect/watch/stub.h"

#include "collect/watch/packet.h"
#include "os/task.h"

#define MAX_READ_BYTES 2048
#define FAILED "E01"

static char *in_hex(const void *data, gsize bytes)
{
    GString *text = g_string_new(NULL);
    packet_append_hex(text, data, bytes);
    return g_string_free(text, FALSE);
}

/* The stack as it was at the hit; all else as it is now. */
static char *read_memory(const Stub *stub, const char *range)
{
    char *comma;
    guint64 address = g_ascii_strtoull(range, &comma, 16);
    guint64 bytes = *comma == ',' ? g_ascii_strtoull(comma + 1, NULL, 16) : 0;
    bytes = MIN(bytes, MAX_READ_BYTES);
    if (stub->hit) {
        const Snapshot *snapshot = &stub->hit->snapshot;
        gint64 offset = (gint64)(address - snapshot->registers[SNAPSHOT_SP]);
        if (offset >= -(gint64)stub->hit->red_zone_bytes && offset < (gint64)snapshot->stack_bytes)
            return in_hex(snapshot->stack + offset, MIN(bytes, snapshot->stack_bytes - offset));
        if (offset < 0 && offset >= -WATCHPOINT_RED_ZONE_BYTES)
            return g_strdup(FAILED); /* long overwritten */
    }
    guint8 live[MAX_READ_BYTES];
    bytes = task_read_memory(task_live_tid(stub->pid), address, live, bytes);
    return bytes ? in_hex(live, bytes) : g_strdup(FAILED);
}

char *stub_answer(Stub *stub, const char *request)
{
    static const struct {
        const char *prefix, *reply;
    } fixed[] = {
        {"qSupported", "PacketSize=1010;QStartNoAckMode+"},
        {"QStartNoAckMode", "OK"},
        {"qAttached", "1"},
        {"?", "S00"},
        {"H", "OK"},
        {"D", "OK"},
        /* gdb plants breakpoints of its own, in the loader and in longjmp. It does without. */
        {"Z0,", "OK"},
        {"z0,", "OK"},
        /* The watchpoints themselves are the feed's business. */
        {"Z3,", "OK"},
        {"z3,", "OK"},
        {"Z4,", "OK"},
        {"z4,", "OK"},
        {"M", FAILED},
        {"G", FAILED},
    };
    if (g_str_equal(request, "QStartNoAckMode"))
        stub->acknowledging = FALSE;
    for (guint i = 0; i < G_N_ELEMENTS(fixed); i++)
        if (g_str_has_prefix(request, fixed[i].prefix))
            return g_strdup(fixed[i].reply);
    const Hit *hit = stub->hit;
    if (request[0] == 'g') {
        GdbRegisters registers = {0};
        if (hit)
            registers = watchpoint_to_gdb(hit->snapshot.registers, hit->flags);
        return in_hex(&registers, sizeof registers);
    }
    if (request[0] == 's') /* the registers stay those of the hit */
        return g_strdup(WATCHPOINT_TRAPS_FIRST && hit ? "S05" : FAILED);
    if (request[0] == 'm')
        return read_memory(stub, request + 1);
    if (request[0] != 'c' && request[0] != 'C')
        return g_strdup("");
    return hit ? g_strdup_printf("T05awatch:%" G_GINT64_MODIFIER "x;", hit->address)
               : g_strdup("W00");
}
