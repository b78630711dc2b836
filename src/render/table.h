/* Aligned columns of text, for every subcommand. Cells are made safe for a terminal. */
#pragma once

#include <glib.h>

typedef struct Table Table;

/* Takes headings, then NULL. One that starts with '>' is aligned to the right. */
Table *table_new(const char *heading, ...) G_GNUC_NULL_TERMINATED;
void table_free(Table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Table, table_free)

/* Fills the next cell; a row ends with its last column. */
void table_cell(Table *table, const char *format, ...) G_GNUC_PRINTF(2, 3);

void table_render(const Table *table, GString *out);
