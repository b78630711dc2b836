/* Turns C++ and Rust symbols into names that are short enough to read. */
#pragma once

/* Demangles where needed, then drops parameters, template arguments, return types, hashes, clone
 * suffixes and symbol versions: `store::Table::get`. Takes demangled text too. Interned. */
const char *demangle_short(const char *symbol);

/* The same as a new string, which may be invalid UTF-8. */
char *demangle_copy(const char *symbol);
