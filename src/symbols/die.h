/* Questions about DWARF entries that libdw leaves to its caller. */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <glib.h>

/* Bounds every recursion over DWARF, which may be damaged. */
#define DIE_MAX_DEPTH 64

#define DIE_FOR_EACH_CHILD(child, parent)                                                          \
    for (int more_ = dwarf_child(parent, child); more_ == 0; more_ = dwarf_siblingof(child, child))

/* `result` may be `die`. */
gboolean die_follow(Dwarf_Die *die, guint attribute, Dwarf_Die *result);

guint64 die_number(Dwarf_Die *die, guint attribute, guint64 otherwise);

/* How many elements an array has in one dimension; 0 if that is not fixed. */
guint64 die_dimension(Dwarf_Die *subrange);

/* Of a type; 0 if it is only declared here. */
guint64 die_size(Dwarf_Die *type);

/* With its namespaces, classes and function, and without template arguments. Interned, or NULL. */
const char *die_qualified_name(Dwarf_Die *die);

/* The file that DW_AT_decl_file or DW_AT_call_file names. Borrowed, or NULL. */
const char *die_file(Dwarf_Die *die, guint attribute);
