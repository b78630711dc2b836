#include "collect/watch/packet.h"
#include "collect/watch/stub.h"

int LLVMFuzzerTestOneInput(const guint8 *data, size_t bytes)
{
    static GuardBoard board = {.watchpoints = GUARD_WATCHPOINTS, .hit.stack_bytes = 256};
    Stub stub = {.board = &board};
    g_autoptr(GString) input = g_string_new_len((const char *)data, (gssize)bytes);
    g_autoptr(GString) body = g_string_new(NULL);
    while (packet_take(input, body) != PACKET_NONE) {
        guint64 registers[GDB_REGISTERS];
        packet_parse_hex(body->str, registers, sizeof registers);
        packet_parse_binary(body, 1, registers, sizeof registers);
        packet_stop_field(body->str, "thread");
        g_free(stub_answer(&stub, body->str));
    }
    return 0;
}
