/* The entries that -gsplit-dwarf leaves in a .dwo file. libdw opens that file itself, whatever kind
 * it is, so nothing else may ask libdw for a unit's "subdie". */
#pragma once

#include "symbols/elffile.h"

#include <elfutils/libdw.h>

/* The entry whose children describe a unit of `file`: the split one for a skeleton, if it can be
 * read safely, and else the unit's own. */
Dwarf_Die splitunit_root(const ElfFile *file, Dwarf_Die *unit);
