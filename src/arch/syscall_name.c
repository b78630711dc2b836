#include "arch/syscall_name.h"

#include "base/intern.h"

static const char *const names[] = {
#include "syscall_names.inc"
};

const char *syscall_name_of(long number)
{
    if (number >= 0 && number < (long)G_N_ELEMENTS(names) && names[number])
        return intern_text(names[number]);
    return intern_printf("syscall_%ld", number);
}
