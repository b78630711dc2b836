#include "symbols/dataname.h"

#include "base/intern.h"
#include "symbols/demangle.h"
#include "symbols/die.h"
#include "symbols/member.h"

static const char *declaration_of(Dwarf_Die *variable)
{
    const char *file = die_file(variable, DW_AT_decl_file);
    guint64 line = die_number(variable, DW_AT_decl_line, 0);
    if (!file || !line)
        return NULL;
    g_autofree char *base = g_path_get_basename(file);
    return intern_printf("%s:%" G_GUINT64_FORMAT, base, line);
}

static gboolean describe_variable(Module *module, guint64 address, DataName *name)
{
    Variables *variables = module_variables(module);
    Dwarf_Die variable;
    guint64 start;
    if (!variables || !variables_find(variables, address, &variable, &start))
        return FALSE;
    g_autoptr(GString) path = g_string_new(die_qualified_name(&variable));
    if (path->len == 0)
        return FALSE;
    Member member = member_find(&variable, address - start, path);
    name->name = intern_text(path->str);
    name->type = member.type;
    name->declared = declaration_of(&variable);
    name->start -= member.inside;
    return TRUE;
}

void dataname_describe(Module *module, guint64 address, DataName *name)
{
    name->module = module_path(module);
    name->build_id = module_build_id(module);
    name->in_file = address;
    if (!module_verify(module))
        return;
    Symtab *symtab = module_symtab(module);
    const Symbol *symbol = symtab_object_at(symtab, address);
    /* A full symbol table shows that a search through all the DWARF would find nothing. */
    if ((!symbol && symtab_is_full(symtab)) || describe_variable(module, address, name) || !symbol)
        return;
    guint64 offset = address - symbol->range.start;
    name->name = demangle_short(symbol->name);
    if (offset)
        name->name = intern_printf("%s+0x%" G_GINT64_MODIFIER "x", name->name, offset);
}
