#include "unit.h"

#include "base/clock.h"
#include "render/top/table.h"
#include "render/units.h"

static Report *report_at(gint64 seconds)
{
    Report *report = report_new();
    report->duration_ns = seconds * NS_PER_S;
    report->slot_ns = NS_PER_S;
    return report;
}

static Lock *add_lock(GPtrArray *list, guint64 address, gint64 wait_ms, gint64 waits)
{
    Lock *lock = lock_new();
    lock->address = address;
    lock->wait_ns = wait_ms * NS_PER_MS;
    lock->waits = waits;
    g_ptr_array_add(list, lock);
    return lock;
}

static const Trend *row(const Trends *trends, guint index)
{
    return trends->lists[LIST_LOCKS]->pdata[index];
}

static void test_rates_are_of_the_last_interval(G_GNUC_UNUSED void **state)
{
    g_autoptr(Trends) trends = trends_new();
    Report *report = report_at(1);
    add_lock(report->locks, 0xa, 900, 90);
    add_lock(report->idle, 0xb, 100, 10);
    trends_add(trends, report);
    report = report_at(3);
    add_lock(report->locks, 0xa, 900, 90);
    add_lock(report->locks, 0xb, 700, 50); /* it turned out to be a lock */
    add_lock(report->locks, 0xc, 40, UNKNOWN);
    trends_add(trends, report);

    assert_int_equal(row(trends, 0)->wait_ns_per_s[0], 0);
    assert_int_equal(row(trends, 0)->wait_ns_per_s[1], 900 * NS_PER_MS);
    assert_int_equal(row(trends, 1)->wait_ns_per_s[0], 300 * NS_PER_MS);
    assert_int_equal(row(trends, 1)->waits_per_s, 20);
    assert_int_equal(row(trends, 2)->wait_ns_per_s[0], 20 * NS_PER_MS);
    assert_int_equal(row(trends, 2)->waits_per_s, UNKNOWN);
    assert_int_equal(trends->wait_ns_per_s, 320 * NS_PER_MS);

    TopTable table = {trends, LIST_LOCKS, SORT_WAITING, FALSE};
    g_autoptr(GPtrArray) by_rate = toptable_sorted(&table);
    assert_ptr_equal(by_rate->pdata[0], row(trends, 1));
    table.sort = SORT_TOTAL;
    g_autoptr(GPtrArray) by_total = toptable_sorted(&table);
    assert_ptr_equal(by_total->pdata[0], row(trends, 0));
    g_autofree char *fading = toptable_sparkline(&table, row(trends, 0), 10);
    g_autofree char *rising = toptable_sparkline(&table, row(trends, 1), 10);
    assert_string_equal(fading, "# ");
    assert_string_equal(rising, ":#");
}

static void test_a_late_rows_past_is_not_its_present(G_GNUC_UNUSED void **state)
{
    g_autoptr(Trends) trends = trends_new();
    trends_add(trends, report_at(100));
    Report *report = report_at(101);
    gint64 long_ago_ns = 5 * NS_PER_S;
    g_array_append_val(add_lock(report->locks, 0xa, 5000, 1)->timeline_ns, long_ago_ns);
    trends_add(trends, report);
    assert_int_equal(row(trends, 0)->wait_ns_per_s[0], UNKNOWN);
}

static void test_only_present_rows_are_kept(G_GNUC_UNUSED void **state)
{
    g_autoptr(Trends) trends = trends_new();
    for (int second = 1; second <= 1800; second++) {
        Report *report = report_at(second);
        add_lock(report->locks, 0xa, second, second);
        add_lock(report->locks, 0x100 + second, 1, 1);
        report->exited = second == 1800;
        trends_add(trends, report);
    }
    assert_int_equal(trends->lists[LIST_LOCKS]->len, 2);
    assert_int_equal(row(trends, 0)->wait_ns_per_s[0], UNKNOWN);
    assert_int_equal(row(trends, 0)->wait_ns_per_s[TRENDS_POINTS - 1], NS_PER_MS);
}

static void test_the_table_fits_every_width(G_GNUC_UNUSED void **state)
{
    g_autoptr(Trends) trends = trends_new();
    Report *report = report_at(1);
    add_lock(report->locks, 0x7fffffffffff, 999, 123456)->name =
        "a::very::long::name::with::\033[2J::an_escape::and::全角::characters::in::the::middle";
    trends_add(trends, report);
    TopTable table = {trends, LIST_LOCKS, SORT_WAITS, TRUE};
    g_autoptr(GPtrArray) rows = toptable_sorted(&table);
    for (guint width = 60; width <= 300; width++) {
        g_autoptr(GString) out = g_string_new(NULL);
        RenderOptions options = {.width_columns = width};
        Page page = page_start(&options, out);
        toptable_render(&table, rows, 0, 1, &page);
        assert_null(strchr(out->str, '\033'));
        g_auto(GStrv) lines = g_strsplit(out->str, "\n", -1);
        assert_in_range(units_columns(lines[0]), 1, width);
        assert_int_equal(units_columns(lines[1]), units_columns(lines[0]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rates_are_of_the_last_interval),
        cmocka_unit_test(test_a_late_rows_past_is_not_its_present),
        cmocka_unit_test(test_only_present_rows_are_kept),
        cmocka_unit_test(test_the_table_fits_every_width),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
