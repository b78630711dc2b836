#include "collect/bpf/places.h"

#include "arch/syscall_name.h"
#include "base/intern.h"

#include <string.h>

static char *path_of(const struct record_place *place)
{
    GString *path = g_string_new(NULL);
    for (const char *part = place->path; part < place->path + TRACER_PATH_BYTES && *part;
         part += strlen(part) + 1) {
        g_string_prepend(path, part);
        g_string_prepend_c(path, '/');
    }
    if (!place->rooted)
        g_string_prepend(path, "...");
    else if (!path->len)
        g_string_append_c(path, '/');
    if (place->deleted)
        g_string_append(path, " (deleted)");
    return g_string_free(path, FALSE);
}

const char *places_name(const struct record_place *place)
{
    g_autofree char *path = path_of(place);
    return places_name_at(place, path);
}

const char *places_name_at(const struct record_place *place, const char *path)
{
    switch (place->place) {
    case PLACE_RANGE:
        if (place->last >= 0)
            return intern_printf("%s bytes %lld-%lld", path, place->first, place->last);
        return place->first ? intern_printf("%s from byte %lld", path, place->first)
                            : intern_text(path);
    case PLACE_FLOCK:
        return intern_text(path);
    case PLACE_ADDRESS_SPACE:
        return intern_text("address space (mmap_lock)");
    case PLACE_INODE:
        return intern_printf("inode of %s (i_rwsem)", path);
    case PLACE_POSITION:
        return intern_printf("position in %s (f_pos_lock)", path);
    case PLACE_PIPE:
        return intern_printf("pipe:[%lld] (its mutex)", place->first);
    default:
        return intern_printf("kernel lock in %s",
                             place->syscall < 0 ? "a page fault" : syscall_name_of(place->syscall));
    }
}

const char *places_semaphore(guint64 id)
{
    return intern_printf("semaphore %u[%u]", (guint)(id >> 16), (guint16)id);
}
