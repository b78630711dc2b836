#include "runtimes/callsite.h"
#include "scripted.h"
#include "unit.h"

static void expect(int (*find)(const Stack *), const char *text, const char *function)
{
    g_autoptr(Stack) stack = script_stack(text);
    int index = find(stack);
    assert_string_equal(index < 0 ? "none" : stack_frame_label(&stack->frames[index]), function);
}

static void test_call_site_is_past_runtimes_and_wrappers(G_GNUC_UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"libc: < libc:pthread_mutex_lock < lookup < main", "lookup"},
        {"__lll_lock_wait < pthread_mutex_lock < lookup", "lookup"},
        {"libc: < __gthread_mutex_lock < std::mutex::lock < Store::get", "Store::get"},
        {"libc: < db::port::Mutex::Lock < db::MutexLock::~MutexLock < db::Shard::Get",
         "db::Shard::Get"},
        {"libc: < ink_mutex_acquire < Diags::tag_activated", "Diags::tag_activated"},
        {"libc:syscall < <std::sync::MutexGuard as core::ops::Drop>::drop < app::run", "app::run"},
        {"libc: < libc:malloc < operator new < Parser::parse", "Parser::parse"},
        {"libc: <  < main", "shop+0x1000"},
        {"libc:syscall <  < get", "get"},
        {"libc: < Mutex::Lock", "Mutex::Lock"},
        {"libc: < libc:", "none"},
        {"", "none"},
    };
    for (guint i = 0; i < G_N_ELEMENTS(cases); i++)
        expect(callsite_index, cases[i][0], cases[i][1]);
}

static void test_names_that_only_resemble_a_wrapper_are_the_applications(G_GNUC_UNUSED void **state)
{
    static const char *const names[] = {"lock_table",
                                        "Block::read",
                                        "Clock::now",
                                        "core::Engine::run",
                                        "free_session",
                                        "read_request",
                                        "LockManager::acquire_row"};
    for (guint i = 0; i < G_N_ELEMENTS(names); i++)
        expect(callsite_index, intern_printf("libc: < %s < main", names[i]), names[i]);
}

static void test_entry_is_past_trampolines(G_GNUC_UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"lookup < reader < libc:start_thread < libc:clone3", "reader"},
        {"lookup < reader < libc: < libc:", "reader"},
        {"serve < main < libc: < libc:__libc_start_main < _start", "main"},
        {"serve < main < libc: < libc:__libc_start_main < ", "main"},
        {"work < std::__invoke < std::thread::_State_impl::_M_run < execute_native_thread_routine"
         " < libc:",
         "work"},
        {"app::main < std::rt::lang_start_internal < main < libc:__libc_start_main", "app::main"},
        {"libc:sigwait < libc:timer_helper < libc:start_thread < libc:clone", "timer_helper"},
        {"", "none"},
    };
    for (guint i = 0; i < G_N_ELEMENTS(cases); i++)
        expect(callsite_entry_index, cases[i][0], cases[i][1]);
}

static void test_a_cut_stack_has_no_entry(G_GNUC_UNUSED void **state)
{
    g_autoptr(Stack) whole = script_stack("lookup < reader < libc:start_thread < libc:clone");
    g_autoptr(Stack) before = stack_slice(whole, 0, 2);
    g_autoptr(Stack) after = stack_slice(whole, 0, 3);
    assert_int_equal(callsite_entry_index(before), -1);
    assert_int_equal(callsite_entry_index(after), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_call_site_is_past_runtimes_and_wrappers),
        cmocka_unit_test(test_names_that_only_resemble_a_wrapper_are_the_applications),
        cmocka_unit_test(test_entry_is_past_trampolines),
        cmocka_unit_test(test_a_cut_stack_has_no_entry),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
