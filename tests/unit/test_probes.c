/* What the BPF programs share with whylock: blame, driven with the events that the scheduler gives;
 * the odds of a stack; and the sizes of the maps. */
#include "unit.h"

#include "collect/bpf/map_sizes.h"
#include "collect/bpf/runtimes.h"

#define MIB (1u << 20)

static void assert_parts(const struct blame *blame, int blamed_ns, int handoff_ns, int charge_ns)
{
    assert_int_equal(blame->blamed_ns, blamed_ns);
    assert_int_equal(blame->handoff_ns, handoff_ns);
    assert_int_equal(blame->charge_ns, charge_ns);
    assert_int_equal(blame->waiting, 0);
}

/* The scheduler tells of each woken thread apart, though one call woke them all. */
static void a_wake_of_several_is_charged_once(G_GNUC_UNUSED void **state)
{
    struct blame blame = {0};
    blame_join(&blame, 100);
    blame_join(&blame, 300);
    struct blame_hold hold = blame_release(&blame, 1, 1000);
    assert_int_equal(hold.start_ns, 100);
    assert_int_equal(hold.charge_ns, 900 + 700);
    assert_int_equal(blame_release(&blame, 1, 1010).charge_ns, 0);
    blame_leave(&blame, TRUE, 1050);
    blame_leave(&blame, TRUE, 1080);
    assert_parts(&blame, 1600, 50 + 80, 0);
}

static void each_holder_answers_for_the_queue_behind_it(G_GNUC_UNUSED void **state)
{
    struct blame blame = {0};
    for (int i = 0; i < 3; i++)
        blame_join(&blame, 100);
    assert_int_equal(blame_release(&blame, 1, 1100).charge_ns, 3 * 1000);
    blame_leave(&blame, TRUE, 1110);
    assert_int_equal(blame_release(&blame, 1, 1130).charge_ns, 2 * 20);
    blame_leave(&blame, TRUE, 1140);
    assert_int_equal(blame_release(&blame, 1, 1640).charge_ns, 500);
    blame_leave(&blame, TRUE, 1650);
    assert_parts(&blame, 3540, 30 + 20 + 10, 0);
}

static void a_timeout_leaves_its_wait_for_the_next_release(G_GNUC_UNUSED void **state)
{
    struct blame blame = {0};
    blame_join(&blame, 100);
    blame_leave(&blame, FALSE, 400);
    assert_parts(&blame, 0, 0, 300);
    blame_join(&blame, 500);
    assert_int_equal(blame_release(&blame, 1, 700).charge_ns, 300 + 200);
}

static void a_requeue_moves_the_time_since_the_signal(G_GNUC_UNUSED void **state)
{
    struct blame condition = {0}, mutex = {0};
    blame_join(&condition, 100);
    blame_leave(&condition, FALSE, 1000);
    blame_take_back(&condition, 1000 - 600, 1000);
    blame_join_late(&mutex, 600, 1000);
    assert_int_equal(blame_release(&mutex, 1, 1000).start_ns, 600);
    blame_leave(&mutex, TRUE, 1020);
    assert_parts(&condition, 0, 0, 500);
    assert_parts(&mutex, 400, 20, 0);
}

static void weights_add_up_to_the_amount_over_all_lucks(G_GNUC_UNUSED void **state)
{
    const struct budget budget = {.threshold_ns = 1 << 20};
    for (__u64 amount_ns = 1024; amount_ns <= 1 << 22; amount_ns *= 4) {
        __u64 sum_ns = 0, wins = 0;
        for (__u32 luck = 0; luck < BUDGET_CERTAIN; luck += BUDGET_CERTAIN / 1024) {
            sum_ns += budget_weigh(&budget, amount_ns, luck);
            wins += luck < budget_chance(&budget, amount_ns);
        }
        assert_int_equal(sum_ns, 1024 * amount_ns);
        assert_int_equal(wins * BUDGET_CERTAIN, 1024ull * budget_chance(&budget, amount_ns));
        assert_int_equal(wins, MIN(amount_ns / 1024, 1024));
    }
}

static void cpus_do_not_multiply_the_maps(G_GNUC_UNUSED void **state)
{
    assert_in_range(map_sizes_for(20, 2).bytes, 32 * MIB, 64 * MIB);
    assert_in_range(map_sizes_for(20, 512).bytes - map_sizes_for(20, 2).bytes, 1, MIB);
    for (guint cpus = 2; cpus <= 8192; cpus *= 4)
        assert_in_range(map_sizes_for(2000, cpus).bytes, 64 * MIB, 112 * MIB);
    assert_true(map_sizes_for(2000, 512).tallies + TRACER_QUICK_SLOTS >= 100000);
    assert_true(map_sizes_for(100000, 512).threads >= 200000);
}

static guint64 root_told(const struct languages *told, guint pid)
{
    for (guint i = 0; i < TRACER_RECIPE_TRIES; i++)
        if (told->pids[(pid + i) % TRACER_RECIPE_SLOTS] == pid)
            return told->recipes[(pid + i) % TRACER_RECIPE_SLOTS].root;
    return 0;
}

static void interpreters_whose_pids_collide_keep_their_recipes(G_GNUC_UNUSED void **state)
{
    g_autofree struct languages *told = g_new0(struct languages, 1);
    const int first = TRACER_RECIPE_SLOTS - 2, step = TRACER_RECIPE_SLOTS;
    for (int i = 0; i < TRACER_RECIPE_TRIES; i++)
        runtimes_tell(told, first + i * step, &(struct chain_recipe){.root = 100 + i});
    for (int i = 0; i < TRACER_RECIPE_TRIES; i++)
        assert_int_equal(root_told(told, first + i * step), 100 + i);
    runtimes_tell(told, first, NULL);
    runtimes_tell(told, first + step, &(struct chain_recipe){.root = 7});
    assert_int_equal(root_told(told, first), 0);
    assert_int_equal(root_told(told, first + step), 7);
    /* A server may start more of them in its life than there are slots. */
    for (int pid = 1; pid < 100000; pid++) {
        runtimes_tell(told, pid, &(struct chain_recipe){.root = pid});
        assert_int_equal(root_told(told, pid), pid);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wake_of_several_is_charged_once),
        cmocka_unit_test(each_holder_answers_for_the_queue_behind_it),
        cmocka_unit_test(a_timeout_leaves_its_wait_for_the_next_release),
        cmocka_unit_test(a_requeue_moves_the_time_since_the_signal),
        cmocka_unit_test(weights_add_up_to_the_amount_over_all_lucks),
        cmocka_unit_test(interpreters_whose_pids_collide_keep_their_recipes),
        cmocka_unit_test(cpus_do_not_multiply_the_maps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
