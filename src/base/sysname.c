#include "base/sysname.h"

#include <glib.h>

static const char *const names[] = {
#include "syscall_names.inc"
};

const char *sysname_of(long number)
{
    if (number >= 0 && number < (long)G_N_ELEMENTS(names) && names[number])
        return g_intern_static_string(names[number]);
    char name[32];
    g_snprintf(name, sizeof name, "syscall_%ld", number);
    return g_intern_string(name);
}
