#include "collect/watch/stub.h"

#include "collect/watch/packet.h"
#include "os/task.h"

#define MAX_READ_BYTES 2048
#define FAILED "E01"

gboolean stub_wants(const Stub *stub, guint64 address)
{
    for (int i = 0; address && i < GUARD_WATCHPOINTS; i++)
        if (stub->wanted[i] == address)
            return TRUE;
    return FALSE;
}

static char *in_hex(const void *data, gsize bytes)
{
    GString *text = g_string_new(NULL);
    packet_append_hex(text, data, bytes);
    return g_string_free(text, FALSE);
}

/* The stack and the lock's word as they were at the hit; all else as it is now. */
static char *read_memory(const GuardBoard *board, const char *range)
{
    char *comma;
    guint64 address = g_ascii_strtoull(range, &comma, 16);
    guint64 bytes = *comma == ',' ? g_ascii_strtoull(comma + 1, NULL, 16) : 0;
    bytes = MIN(bytes, MAX_READ_BYTES);
    const GuardHit *hit = &board->hit;
    guint64 offset = address - (hit->registers[GDB_RSP] - GUARD_RED_ZONE_BYTES);
    if (address == hit->address && bytes == sizeof hit->word)
        return in_hex(&hit->word, bytes);
    if (offset < hit->stack_bytes)
        return in_hex(hit->stack + offset, MIN(bytes, hit->stack_bytes - offset));
    guint8 live[MAX_READ_BYTES];
    bytes = task_read_memory(board->pid, address, live, bytes);
    return bytes ? in_hex(live, bytes) : g_strdup(FAILED);
}

static const char *change_watchpoint(Stub *stub, const char *request)
{
    guint64 address = g_ascii_strtoull(request + strlen("Z4,"), NULL, 16);
    gboolean insert = request[0] == 'Z';
    for (int i = 0; i < stub->board->watchpoints; i++)
        if (stub->wanted[i] == (insert ? 0 : address)) {
            stub->wanted[i] = insert ? address : 0;
            return "OK";
        }
    return FAILED;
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
        {"M", FAILED},
        {"G", FAILED},
        {"s", FAILED},
    };
    if (g_str_equal(request, "QStartNoAckMode"))
        stub->acknowledging = FALSE;
    for (guint i = 0; i < G_N_ELEMENTS(fixed); i++)
        if (g_str_has_prefix(request, fixed[i].prefix))
            return g_strdup(fixed[i].reply);
    /* Refused a read watchpoint (Z3), as on any x86, gdb asks for an access watchpoint. */
    if (g_str_has_prefix(request, "Z4,") || g_str_has_prefix(request, "z4,"))
        return g_strdup(change_watchpoint(stub, request));
    if (request[0] == 'g')
        return in_hex(stub->board->hit.registers, sizeof stub->board->hit.registers);
    if (request[0] == 'm')
        return read_memory(stub->board, request + 1);
    if (request[0] != 'c' && request[0] != 'C')
        return g_strdup("");
    stub->waiting = TRUE;
    return NULL;
}
