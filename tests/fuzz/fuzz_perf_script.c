#include "saved_form.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return fuzz_saved_form("a 1 [000] 1.000000: syscalls:sys_exit_futex: 0x0\n", data, size);
}
