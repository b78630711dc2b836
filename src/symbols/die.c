#include "symbols/die.h"

#include "base/intern.h"
#include "symbols/demangle.h"

gboolean die_follow(Dwarf_Die *die, guint attribute, Dwarf_Die *result)
{
    Dwarf_Attribute value;
    return dwarf_formref_die(dwarf_attr_integrate(die, attribute, &value), result) != NULL;
}

guint64 die_number(Dwarf_Die *die, guint attribute, guint64 otherwise)
{
    Dwarf_Attribute value;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr_integrate(die, attribute, &value), &number) == 0 ? number
                                                                                       : otherwise;
}

guint64 die_dimension(Dwarf_Die *subrange)
{
    return die_number(subrange, DW_AT_count,
                      die_number(subrange, DW_AT_upper_bound, G_MAXUINT64) + 1);
}

/* dwarf_aggregate_size fails for an array in one of dwz's units, which have no language, and for
 * one whose elements are defined in a type unit. */
guint64 die_size(Dwarf_Die *type)
{
    Dwarf_Die part = *type, dimension;
    guint64 elements = 1;
    for (int depth = 0; depth < DIE_MAX_DEPTH && dwarf_peel_type(&part, &part) == 0; depth++) {
        die_follow(&part, DW_AT_signature, &part);
        Dwarf_Word bytes;
        if (dwarf_tag(&part) != DW_TAG_array_type)
            return dwarf_aggregate_size(&part, &bytes) == 0 ? elements * bytes : 0;
        DIE_FOR_EACH_CHILD(&dimension, &part)
        {
            elements *= die_dimension(&dimension);
        }
        if (!die_follow(&part, DW_AT_type, &part))
            break;
    }
    return 0;
}

/* Only the first declaration stands inside its namespace or class. */
static Dwarf_Die declaration_of(Dwarf_Die die)
{
    Dwarf_Attribute value;
    for (int i = 0; i < DIE_MAX_DEPTH; i++) {
        Dwarf_Die next;
        if (!(dwarf_attr(&die, DW_AT_abstract_origin, &value) ||
              dwarf_attr(&die, DW_AT_specification, &value)) ||
            !dwarf_formref_die(&value, &next))
            break;
        die = next;
    }
    return die;
}

/* DWARF has no links upwards, but a parent is the last entry of its level to start before the
 * child. dwarf_getscopes_die would read the whole unit. */
static gboolean find_parent(Dwarf_Die *die, Dwarf_Die *parent)
{
    if (!dwarf_diecu(die, parent, NULL, NULL))
        return FALSE;
    for (int depth = 0; depth < DIE_MAX_DEPTH; depth++) {
        Dwarf_Die child, holder = {0};
        DIE_FOR_EACH_CHILD(&child, parent)
        {
            if (child.addr == die->addr)
                return depth > 0;
            if ((char *)child.addr > (char *)die->addr)
                break;
            holder = child;
        }
        if (!holder.addr)
            break;
        *parent = holder;
    }
    return FALSE;
}

static const char *mangled_name(Dwarf_Die *die)
{
    Dwarf_Attribute value;
    if (!dwarf_attr_integrate(die, DW_AT_linkage_name, &value) &&
        !dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &value))
        return NULL;
    /* In C it is an assembler label, such as glibc's __GI_ aliases. */
    const char *name = dwarf_formstring(&value);
    return name && (g_str_has_prefix(name, "_Z") || g_str_has_prefix(name, "_R")) ? name : NULL;
}

static const char *qualify(Dwarf_Die *die, int depth)
{
    const char *mangled = mangled_name(die);
    if (mangled)
        return demangle_short(mangled);
    const char *name = demangle_short(dwarf_diename(die));
    Dwarf_Die declaration = declaration_of(*die), parent;
    const char *scope = depth < DIE_MAX_DEPTH && find_parent(&declaration, &parent)
                            ? qualify(&parent, depth + 1)
                            : NULL;
    if (!name)
        return depth ? scope : NULL;
    return scope ? intern_printf("%s::%s", scope, name) : name;
}

const char *die_qualified_name(Dwarf_Die *die)
{
    return qualify(die, 0);
}

const char *die_file(Dwarf_Die *die, guint attribute)
{
    /* dwarf_decl_file takes file 0, which DWARF 5 uses, for none. */
    Dwarf_Attribute value;
    Dwarf_Word index;
    Dwarf_Die unit;
    Dwarf_Half version;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr_integrate(die, attribute, &value), &index) != 0 ||
        !dwarf_cu_die(value.cu, &unit, &version, NULL, NULL, NULL, NULL, NULL) ||
        (index == 0 && version < 5) || dwarf_getsrcfiles(&unit, &files, NULL) != 0)
        return NULL;
    return dwarf_filesrc(files, index, NULL, NULL);
}
