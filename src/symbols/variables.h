/* Finds the static variable at an address in a module's DWARF. Nothing indexes those, so it reads
 * unit after unit, and only as far as it must. */
#pragma once

#include "symbols/elffile.h"

#include <elfutils/libdw.h>
#include <glib.h>

typedef struct Variables Variables;

/* Borrows the DWARF and the file that it is in. */
Variables *variables_new(const ElfFile *file, Dwarf *dwarf);
void variables_free(Variables *variables);

/* Gives its entry and where it starts. */
gboolean variables_find(Variables *variables, guint64 address, Dwarf_Die *die, guint64 *start);
