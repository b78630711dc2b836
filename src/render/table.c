#include "render/table.h"

#include "render/units.h"

#define GAP_COLUMNS 2

typedef struct {
    gboolean right;
    guint width_columns;
} Column;

struct Table {
    GArray *columns;  /* Column */
    GPtrArray *cells; /* safe text, row by row, the headings first */
};

static void add_cell(Table *table, const char *text)
{
    char *safe = units_safe(text);
    Column *column =
        &g_array_index(table->columns, Column, table->cells->len % table->columns->len);
    column->width_columns = MAX(column->width_columns, units_columns(safe));
    g_ptr_array_add(table->cells, safe);
}

Table *table_new(const char *heading, ...)
{
    Table *table = g_new(Table, 1);
    table->columns = g_array_new(FALSE, FALSE, sizeof(Column));
    table->cells = g_ptr_array_new_with_free_func(g_free);

    va_list headings;
    va_start(headings, heading);
    for (; heading; heading = va_arg(headings, const char *)) {
        Column column = {.right = heading[0] == '>'};
        g_array_append_val(table->columns, column);
        add_cell(table, heading + column.right);
    }
    va_end(headings);
    return table;
}

void table_free(Table *table)
{
    if (!table)
        return;
    g_array_unref(table->columns);
    g_ptr_array_unref(table->cells);
    g_free(table);
}

void table_cell(Table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    add_cell(table, text);
}

void table_render(const Table *table, GString *out)
{
    guint owed_columns = 0; /* padding is written only once text follows it */
    for (guint i = 0; i < table->cells->len; i++) {
        guint index = i % table->columns->len;
        const Column *column = &g_array_index(table->columns, Column, index);
        const char *cell = table->cells->pdata[i];
        guint spare_columns = column->width_columns - units_columns(cell);

        owed_columns += column->right ? spare_columns : 0;
        if (*cell) {
            g_string_append_printf(out, "%*s%s", (int)owed_columns, "", cell);
            owed_columns = 0;
        }
        owed_columns += GAP_COLUMNS + (column->right ? 0 : spare_columns);
        if (index + 1 == table->columns->len || i + 1 == table->cells->len) {
            g_string_append_c(out, '\n');
            owed_columns = 0;
        }
    }
}
