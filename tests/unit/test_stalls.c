#include "model/histogram.h"
#include "tools/stalls/view.h"
#include "unit.h"

#include <linux/perf_event.h>
#include <sys/wait.h>
#include <unistd.h>

/* The low bits of x86's event select: event, unit mask, and at bit 24 the counter mask. AMD keeps
 * the event's top bits at 32. libpfm4 leaves the rest to the kernel. */
#define ENCODING_BITS G_GUINT64_CONSTANT(0xfff00ffff)

static gboolean has_encodings(const char *model, const guint64 *codes)
{
    StallEvents chosen;
    g_setenv("LIBPFM_FORCE_PMU", model, TRUE);
    gboolean right = stall_events_choose(NULL, &chosen, NULL) && g_strcmp0(chosen.cpu, model) == 0;
    for (StallColumn column = 0; right && column < STALL_COLUMNS; column++) {
        const StallEvent *event = &chosen.events[column];
        right = (event->config & ENCODING_BITS) == codes[column] &&
                (!event->name || event->type == PERF_TYPE_RAW);
    }
    return right;
}

static void each_model_gets_its_own_encodings(G_GNUC_UNUSED void **state)
{
    const struct {
        const char *model;
        guint64 codes[STALL_COLUMNS];
    } models[] = {
        {"nhm", {0x01a2, 0x02a2, 0x04a2, 0x08a2, 0x10a2, 0x20a2, 0x40a2, 0x80a2}},
        {"wsm", {0x01a2, 0x02a2, 0x04a2, 0x08a2, 0x10a2, 0x20a2, 0x40a2, 0x80a2}},
        {"snb", {0x01a2, 0x02a2, 0x04a2, 0x08a2, 0x10a2}},
        {"ivb", {0x01a2, 0, 0x04a2, 0x08a2, 0x10a2}},
        {"hsw", {0x01a2, 0, 0x04a2, 0x08a2, 0x10a2}},
        {"bdw", {0x01a2, 0, 0x04a2, 0x08a2, 0x10a2}},
        {"skx", {0x01a2, 0x140014a3, 0, 0x08a2}},
        {"clx", {0x01a2, 0x140014a3, 0, 0x08a2}},
        {"icx", {0x040004a3, 0, 0, 0x08a2}},
        {"spr", {0x040004a3, 0x050021a6, 0, 0x08a2}},
        {"amd64_fam17h_zen2", {0, 0x02ae, 0, 0x04ae}},
        {"amd64_fam19h_zen3", {0, 0x02ae, 0x0faf, 0x04ae, 0x20af}},
        {"amd64_fam19h_zen4", {0x100001ea0, 0x02ae, 0x0faf, 0x04ae, 0x20af}},
    };
    for (guint i = 0; i < G_N_ELEMENTS(models); i++) {
        /* libpfm4 settles on a model once in a process. */
        int status, child = fork();
        if (child == 0)
            _exit(!has_encodings(models[i].model, models[i].codes));
        assert_int_equal(waitpid(child, &status, 0), child);
        if (status != 0)
            fail_msg("wrong events for %s", models[i].model);
    }
}

static void counts_are_scaled_and_unknowns_stay_unknown(G_GNUC_UNUSED void **state)
{
    const StallEvents events = {.events = {
                                    [STALL_ALL] = {.name = "slots", .per_cycle = 6},
                                    [STALL_LOAD] = {.name = "shared", .per_cycle = 1},
                                    [STALL_PIPE] = {.name = "starved", .per_cycle = 1},
                                    [STALL_STORE] = {.name = "whole", .per_cycle = 1},
                                    [STALL_ROB] = {.name = "asleep", .per_cycle = 1},
                                }};
    const StallReading before[STALL_COLUMNS] = {[STALL_LOAD] = {7000000, 100, 100}};
    const StallReading after[STALL_COLUMNS] = {
        [STALL_ALL] = {600000000, 100, 100},
        [STALL_LOAD] = {17000000, 200, 125},
        [STALL_PIPE] = {0, 100, 0},
        [STALL_STORE] = {2500000, 100, 100},
    };
    StallRow row = stalls_row(&events, before, after);
    g_autoptr(GString) text = g_string_new(NULL);
    stalls_view_row(&row, text);
    assert_string_equal(
        text->str, "  100.0    40.0       -     2.5     0.0       -       -       -    42.5 ~\n");

    row = stalls_row(&(StallEvents){.events = {events.events[0]}}, before, after);
    assert_int_equal(row.sum_cycles, UNKNOWN);
    assert_false(row.scaled);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_model_gets_its_own_encodings),
        cmocka_unit_test(counts_are_scaled_and_unknowns_stay_unknown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
