#include "base/clock.h"
#include "model/histogram.h"
#include "tools/system/view.h"
#include "unit.h"

#define ALL_EXTRAS (MACHINE_IPC | MACHINE_LOCKS | MACHINE_INET | MACHINE_UNIX)

static MachineReading sample_machine(void)
{
    return machine_read(TESTS_DIR "/data/machine", ALL_EXTRAS);
}

static void each_byte_and_lock_counts_once(G_GNUC_UNUSED void **state)
{
    const gint64 expected[][2] = {
        {MACHINE_CPU_USER, 120},
        {MACHINE_CPU_SYSTEM, 40},
        {MACHINE_RUNNABLE, 3},
        {MACHINE_MEMORY_USED_BYTES, 400 * 1024},
        {MACHINE_MEMORY_CACHE_BYTES, 450 * 1024},
        {MACHINE_DISK_READS, 111},
        {MACHINE_DISK_WRITTEN_BYTES, 216 * 512},
        {MACHINE_NET_RECEIVED_BYTES, 12345678901},
        {MACHINE_NET_SENT_BYTES, 500},
        {MACHINE_IPC_QUEUES, 2},
        {MACHINE_IPC_SEGMENTS, UNKNOWN},
        {MACHINE_LOCKS_POSIX, 2},
        {MACHINE_LOCKS_FLOCK, 1},
        {MACHINE_LOCKS_READ, 1},
        {MACHINE_LOCKS_WRITE, 2},
        {MACHINE_LOCKS_WAITING, 1},
        {MACHINE_SOCKETS_TCP, 5},
        {MACHINE_UNIX_STREAM, UNKNOWN},
    };
    MachineReading reading = sample_machine();
    for (guint i = 0; i < G_N_ELEMENTS(expected); i++)
        assert_int_equal(reading.figures[expected[i][0]], expected[i][1]);
}

static void without_files_nothing_is_known(G_GNUC_UNUSED void **state)
{
    MachineReading reading = machine_read(TESTS_DIR "/unit", ALL_EXTRAS);
    double values[MACHINE_FIGURES];
    machine_compare(&reading, &reading, NS_PER_S, values);
    for (MachineFigure figure = 0; figure < MACHINE_FIGURES; figure++)
        assert_true(values[figure] < 0);
}

static void a_row_shows_rates_but_none_across_a_change_of_devices(G_GNUC_UNUSED void **state)
{
    MachineReading before = sample_machine(), after = before;
    after.figures[MACHINE_CPU_USER] += 30;
    after.figures[MACHINE_CPU_IDLE] += 10;
    after.figures[MACHINE_CPU_IOWAIT] -= 1;
    after.figures[MACHINE_NET_RECEIVED_BYTES] += 25 << 20;
    after.figures[MACHINE_NET_SENT_BYTES] -= 1;
    after.figures[MACHINE_SWITCHES] += 3000000;
    after.figures[MACHINE_INTERRUPTS] += 199999;
    after.disks++;
    double values[MACHINE_FIGURES];
    machine_compare(&before, &after, 2 * NS_PER_S, values);
    g_autoptr(GDateTime) noon = g_date_time_new_utc(2020, 1, 1, 12, 0, 0);
    g_autoptr(GString) text = g_string_new(NULL);
    system_view_row(0, noon, values, text);
    assert_string_equal(text->str,
                        "12:00:00| 75   0  25   0   0| 400k  100k 10.0k  450k|12.5M     -|"
                        "    -     -|    -     -|   3    2    0| 100k 1500k\n");
}

static void no_figure_outgrows_its_column(G_GNUC_UNUSED void **state)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autoptr(GString) text = g_string_new(NULL);
    system_view_header(ALL_EXTRAS, text);
    gsize line_bytes = text->len / 2;
    for (gint64 figure = 1; figure < 1000000000000000; figure += figure / 100 + 1) {
        double values[MACHINE_FIGURES];
        for (MachineFigure i = 0; i < MACHINE_FIGURES; i++)
            values[i] = i <= MACHINE_CPU_STEAL ? 100 : figure;
        system_view_row(ALL_EXTRAS, now, values, g_string_truncate(text, 0));
        assert_int_equal(text->len, line_bytes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_byte_and_lock_counts_once),
        cmocka_unit_test(without_files_nothing_is_known),
        cmocka_unit_test(a_row_shows_rates_but_none_across_a_change_of_devices),
        cmocka_unit_test(no_figure_outgrows_its_column),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
