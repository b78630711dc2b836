#include "collect/watch/packet.h"
#include "collect/watch/stub.h"
#include "unit.h"

#include <unistd.h>

static void expect(Stub *stub, const char *request, const char *expected)
{
    g_autofree char *reply = stub_answer(stub, request);
    assert_string_equal(reply, expected);
}

static void packets_may_arrive_in_pieces(G_GNUC_UNUSED void **state)
{
    g_autoptr(GString) input = g_string_new(NULL), body = g_string_new(NULL);
    g_autoptr(GString) seen = g_string_new(NULL);
    for (const char *at = "+$OK#9a\003%Stop:T05#00$10* f#00"; *at; at++) {
        PacketKind kind = packet_take(g_string_append_c(input, *at), body);
        if (kind != PACKET_NONE)
            g_string_append_printf(seen, "%d:%s ", kind, body->str);
    }
    assert_string_equal(seen->str, "1:OK 3: 2:Stop:T05 1:10000f ");
    assert_int_equal(input->len, 0);
}

static void stop_fields_match_whole_names(G_GNUC_UNUSED void **state)
{
    assert_string_equal(packet_stop_field("T05watch:7f10;thread:p1.2;", "thread"), "p1.2;");
    assert_non_null(packet_stop_field("T05watch:7f10;thread:p1.2;", "watch"));
    assert_null(packet_stop_field("T05awatch:7f10;", "watch"));
    assert_null(packet_stop_field("W00", "thread"));
}

static void gdb_reads_the_stack_as_it_was_and_writes_nothing(G_GNUC_UNUSED void **state)
{
    static guint8 memory[] = {1, 2, 3, 4};
    static const guint8 stack[] = {0, 0xab};
    Hit hit = {.snapshot = {.registers[SNAPSHOT_SP] = 0x1000, .stack = stack, .stack_bytes = 2}};
    Stub stub = {.pid = getpid(), .hit = &hit};
    expect(&stub, "m1000,8", "00ab");
    expect(&stub, "m1002,8", "E01");
    g_autofree char *write = g_strdup_printf("M%lx,1:cc", (gulong)memory);
    g_autofree char *plant = g_strdup_printf("Z0,%lx,1", (gulong)memory);
    g_autofree char *read = g_strdup_printf("m%lx,4", (gulong)memory);
    expect(&stub, write, "E01");
    expect(&stub, plant, "OK");
    expect(&stub, read, "01020304");
}

static void the_red_zone_is_never_read_late(G_GNUC_UNUSED void **state)
{
    static const guint8 live[] = {1, 2}, copy[] = {3, 4};
    Hit hit = {
        .snapshot = {.registers[SNAPSHOT_SP] = GPOINTER_TO_SIZE(live + 1), .stack = copy + 1}};
    Stub stub = {.pid = getpid(), .hit = &hit};
    g_autofree char *read = g_strdup_printf("m%lx,1", (gulong)live);
    expect(&stub, read, "E01");
    hit.red_zone_bytes = 1;
    expect(&stub, read, "03");
}

static void gdb_continues_to_the_hit(G_GNUC_UNUSED void **state)
{
    Stub stub = {.hit = &(Hit){.address = 0x2000}};
    expect(&stub, "Z4,2000,4", "OK");
    expect(&stub, "c", "T05awatch:2000;");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packets_may_arrive_in_pieces),
        cmocka_unit_test(stop_fields_match_whole_names),
        cmocka_unit_test(gdb_reads_the_stack_as_it_was_and_writes_nothing),
        cmocka_unit_test(the_red_zone_is_never_read_late),
        cmocka_unit_test(gdb_continues_to_the_hit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
