#include "saved_form.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return fuzz_saved_form("a[1] lock 0x10 contended 1 times, 1 avg us\n", data, size);
}
