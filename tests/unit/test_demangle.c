#include "unit.h"

#include "base/intern.h"
#include "symbols/demangle.h"

#include <glib.h>

static const char *const cases[][2] = {
    {"lookup", "lookup"},
    {"pthread_cond_wait@@GLIBC_2.3.2", "pthread_cond_wait"},
    {"compact.part.0.isra.0.cold", "compact"},
    {"guard.0", "guard"},
    {"operator_table", "operator_table"},
    {"_ZN5store5TableIiE3getERKi", "store::Table::get"},
    {"_ZN5store5Table3getEv.constprop.3", "store::Table::get"},
    {"_ZN5store12_GLOBAL__N_14loadEv", "store::load"},
    {"_ZN5store4nameB5cxx11Ev", "store::name"},
    {"_ZN5store5TableD2Ev", "store::Table::~Table"},
    {"_ZThn8_N5store5Table3getEv", "store::Table::get"},
    {"_ZZ4mainENKUliE_clEi", "main::{lambda#1}::operator()"},
    {"_ZZN5store3getEvE2mu", "store::get::mu"},
    {"_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc", "std::operator<<"},
    {"_ZN1AltERKS_", "A::operator<"},
    {"_Znam", "operator new[]"},
    {"_ZNK1AcvbEv", "A::operator bool"},
    {"std::vector<int, std::allocator<int> >::at(unsigned long) const", "std::vector::at"},
    {"char const* ns::pick<(1>2), void (*)(int)>(int) [clone .cold]", "ns::pick"},
    {"std::function<void ()>::operator()() const &&", "std::function::operator()"},
    {"void (anonymous namespace)::run<int>(int)", "run"},
    {"A::f() const::{lambda(int)#2}::operator()(int) const", "A::f::{lambda#2}::operator()"},
    {"call<&A::operator< >(int)", "call"},
    {"_ZN4shop5store4load17h0123456789abcdefE", "shop::store::load"},
    {"shop::store::load::h0123456789abcdef", "shop::store::load"},
    {"_ZN4shop4main28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE", "shop::main::{{closure}}"},
    {"_RNvNtCs1234_4shop5store4load", "shop::store::load"},
    {"<&mut shop::Table<T> as core::ops::Drop>::drop", "shop::Table::drop"},
    {"core::ptr::drop_in_place::<fn() -> u8>", "core::ptr::drop_in_place"},
    {"core::str::<impl str>::find", "core::str::find"},
    {"sync.(*Mutex).Lock", "sync.(*Mutex).Lock"},
    {"runtime.futex.abi0", "runtime.futex"},
    {"<signal handler called>", "<signal handler called>"},
    {"[unknown]", "[unknown]"},
    {"broken<(", "broken"},
    {"bad\xff", "bad\xef\xbf\xbd"},
    {"", ""},
};

static void test_names_are_short(G_GNUC_UNUSED void **state)
{
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_string_equal(demangle_short(cases[i][0]), cases[i][1]);
    assert_null(demangle_short(NULL));
}

static void test_a_short_name_stays_as_it_is(G_GNUC_UNUSED void **state)
{
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_ptr_equal(demangle_short(cases[i][1]), intern_text(cases[i][1]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_names_are_short),
        cmocka_unit_test(test_a_short_name_stays_as_it_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
