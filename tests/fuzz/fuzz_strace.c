#include "saved_form.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return fuzz_saved_form("1 futex(0x10, FUTEX_WAKE, 1) = 0 <0.000001>\n", data, size);
}
