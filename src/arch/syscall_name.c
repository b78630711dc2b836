#include "arch/syscall_name.h"

#include "base/intern.h"

#include <asm/unistd.h>

#define FIRST_FOREIGN (1 << 20)

static const char *const names[] = {
#include "syscall_names.inc"
};

const char *syscall_name_of(long number)
{
    if (number >= 0 && number < (long)G_N_ELEMENTS(names) && names[number])
        return intern_text(names[number]);
    const char *foreign = number > FIRST_FOREIGN && number <= G_MAXINT
                              ? g_quark_to_string(number - FIRST_FOREIGN)
                              : NULL;
    return foreign ? intern_text(foreign) : intern_printf("syscall_%ld", number);
}

int syscall_number_of(const char *name)
{
    for (guint i = 0; i < G_N_ELEMENTS(names); i++)
        if (g_strcmp0(names[i], name) == 0)
            return (int)i;
    return FIRST_FOREIGN + (int)g_quark_from_string(name);
}
