/* Names of the kernel's functions. */
#pragma once

#include <glib.h>

typedef struct Kallsyms Kallsyms;

/* Empty where the kernel hides its addresses. */
Kallsyms *kallsyms_read(void);
void kallsyms_free(Kallsyms *kallsyms);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Kallsyms, kallsyms_free)

/* Interned, or NULL. */
const char *kallsyms_name(const Kallsyms *kallsyms, guint64 address);
