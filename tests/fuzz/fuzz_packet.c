#include "collect/watch/packet.h"
#include "collect/watch/stub.h"

int LLVMFuzzerTestOneInput(const guint8 *data, size_t bytes)
{
    static const guint8 stack[256];
    Hit hit = {.snapshot = {.stack = stack + 16, .stack_bytes = sizeof stack - 16},
               .red_zone_bytes = 16};
    Stub stub = {.hit = &hit};
    g_autoptr(GString) input = g_string_new_len((const char *)data, (gssize)bytes);
    g_autoptr(GString) body = g_string_new(NULL);
    while (packet_take(input, body) != PACKET_NONE) {
        GdbRegisters registers;
        packet_parse_hex(body->str, &registers, sizeof registers);
        packet_parse_binary(body, 1, &registers, sizeof registers);
        packet_stop_field(body->str, "thread");
        g_free(stub_answer(&stub, body->str));
    }
    return 0;
}
