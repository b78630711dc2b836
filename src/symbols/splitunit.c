#include "symbols/splitunit.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <errno.h>
#include <stdlib.h>

/* The files of /proc are regular too, but have no size. */
static gboolean is_harmless(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return errno == ENOENT || errno == ENOTDIR || errno == EACCES;
    return S_ISREG(status.st_mode) && status.st_size > 0;
}

/* `dir` may be NULL. A relative name then leads nowhere. */
static char *resolve(const char *dir, const char *name)
{
    if (!name || g_path_is_absolute(name))
        return g_strdup(name);
    return dir ? g_build_filename(dir, name, NULL) : NULL;
}

static const char *text_of(Dwarf_Die *unit, guint attribute)
{
    Dwarf_Attribute value;
    return dwarf_formstring(dwarf_attr(unit, attribute, &value));
}

/* libdw tries FILE.dwp (from 0.191), then the name beside the file, then in the build directory. */
static gboolean are_candidates_harmless(const ElfFile *file, Dwarf_Die *unit)
{
    const char *name =
        text_of(unit, dwarf_hasattr(unit, DW_AT_dwo_name) ? DW_AT_dwo_name : DW_AT_GNU_dwo_name);
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", file->fd);
    g_autofree char *path = realpath(link, NULL);
    g_autofree char *dir = path ? g_path_get_dirname(path) : NULL;
    g_autofree char *build_dir = resolve(dir, text_of(unit, DW_AT_comp_dir));
    g_autofree char *package = path ? g_strconcat(path, ".dwp", NULL) : NULL;
    g_autofree char *beside = resolve(dir, name);
    g_autofree char *built = resolve(build_dir, name);
    const char *candidates[] = {package, beside, built};
    for (gsize i = 0; i < G_N_ELEMENTS(candidates); i++)
        if (candidates[i] && !is_harmless(candidates[i]))
            return FALSE;
    return TRUE;
}

Dwarf_Die splitunit_root(const ElfFile *file, Dwarf_Die *unit)
{
    guint8 type;
    Dwarf_Die split = {0};
    if (dwarf_cu_info(unit->cu, NULL, &type, NULL, NULL, NULL, NULL, NULL) != 0 ||
        type != DW_UT_skeleton || !are_candidates_harmless(file, unit) ||
        dwarf_cu_info(unit->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL) != 0 || !split.addr)
        return *unit;
    /* No tool gives a .dwo file a link to shared DWARF, and libdw would follow one. */
    const char *name;
    const void *id;
    return dwelf_dwarf_gnu_debugaltlink(dwarf_cu_getdwarf(split.cu), &name, &id) ? *unit : split;
}
