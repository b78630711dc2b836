#include "target/family.h"

#include "base/clock.h"
#include "os/maps.h"
#include "os/task.h"

#include <unistd.h>

#define MAPS_FRESH_NS NS_PER_S
#define MAPS_RETRY_NS (5 * NS_PER_MS) /* for an address that was not in them */
#define MAX_KEPT_MAPS 1024

typedef enum {
    UNSEEN,
    STRANGER,
    MEMBER,
} Kinship;

typedef struct {
    GArray *maps; /* NULL if they could never be read */
    gint64 read_ns;
} Layout;

struct Family {
    int root_pid;
    GHashTable *kinships; /* pid -> Kinship, for every process at the last listing */
    GHashTable *layouts;  /* pid -> Layout */
    GHashTable *places;   /* "device inode offset" -> Resource, the first seen for it */
    GHashTable *aliases;  /* Resource -> one of those */
};

static void free_layout(gpointer data)
{
    Layout *layout = data;
    g_clear_pointer(&layout->maps, g_array_unref);
    g_free(layout);
}

Family *family_new(int root_pid)
{
    Family *family = g_new(Family, 1);
    *family = (Family){
        .root_pid = root_pid,
        .kinships = g_hash_table_new(NULL, NULL),
        .layouts = g_hash_table_new_full(NULL, NULL, NULL, free_layout),
        .places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .aliases = g_hash_table_new_full(resource_hash, resource_equal, g_free, NULL),
    };
    return family;
}

void family_free(Family *family)
{
    if (!family)
        return;
    g_hash_table_unref(family->kinships);
    g_hash_table_unref(family->layouts);
    g_hash_table_unref(family->aliases);
    g_hash_table_unref(family->places);
    g_free(family);
}

static Kinship kinship_of(Family *family, int pid)
{
    if (pid == family->root_pid)
        return MEMBER;
    if (pid == 0 || pid == getpid()) /* whylock may descend from its own target */
        return STRANGER;
    Kinship kinship = GPOINTER_TO_INT(g_hash_table_lookup(family->kinships, GINT_TO_POINTER(pid)));
    TaskStat stat;
    if (kinship != UNSEEN || !task_read_stat(pid, pid, &stat))
        return kinship;
    kinship = kinship_of(family, stat.parent_pid);
    g_hash_table_insert(family->kinships, GINT_TO_POINTER(pid), GINT_TO_POINTER(kinship));
    return kinship;
}

gboolean family_has(Family *family, int pid)
{
    return kinship_of(family, pid) == MEMBER;
}

void family_list(Family *family, GArray *pids)
{
    g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
    GHashTable *present = g_hash_table_new(NULL, NULL);
    for (const char *name; processes && (name = g_dir_read_name(processes));) {
        int pid = (int)g_ascii_strtoll(name, NULL, 10);
        Kinship kinship = kinship_of(family, pid);
        g_hash_table_insert(present, GINT_TO_POINTER(pid), GINT_TO_POINTER(kinship));
        if (kinship == MEMBER && pid != family->root_pid && task_live_tid(pid))
            g_array_append_val(pids, pid);
    }
    g_hash_table_unref(family->kinships);
    family->kinships = present;
}

static const Layout *layout_for(Family *family, int pid, guint64 address)
{
    Layout *layout = g_hash_table_lookup(family->layouts, GINT_TO_POINTER(pid));
    if (!layout) {
        if (g_hash_table_size(family->layouts) >= MAX_KEPT_MAPS)
            g_hash_table_remove_all(family->layouts);
        layout = g_new0(Layout, 1);
        g_hash_table_insert(family->layouts, GINT_TO_POINTER(pid), layout);
    }
    gboolean mapped = layout->maps && maps_find(layout->maps, address);
    if (clock_now_ns() - layout->read_ns < (mapped ? MAPS_FRESH_NS : MAPS_RETRY_NS))
        return layout;
    GArray *maps = maps_read(pid, NULL);
    layout->read_ns = clock_now_ns();
    if (maps) {
        g_clear_pointer(&layout->maps, g_array_unref);
        layout->maps = maps;
    }
    return layout;
}

Resource family_futex_key(Family *family, Resource key)
{
    Resource *first = g_hash_table_lookup(family->aliases, &key);
    if (first)
        return *first;
    const GArray *maps = layout_for(family, key.pid, key.id)->maps;
    if (!maps) /* A child that is already gone most likely used what it had inherited. */
        maps = layout_for(family, family->root_pid, key.id)->maps;
    const Mapping *mapping = maps ? maps_find(maps, key.id) : NULL;
    if (!mapping || !mapping->shared)
        return key;

    /* A System V segment's id stands in for its inode, and may equal a real one. */
    g_autofree char *place = g_strdup_printf("%lx %lx %lx %d", mapping->device, mapping->inode,
                                             mapping->file_offset + key.id - mapping->start,
                                             g_str_has_prefix(mapping->path, "/SYSV"));
    first = g_hash_table_lookup(family->places, place);
    if (!first) {
        first = g_memdup2(&key, sizeof key);
        g_hash_table_insert(family->places, g_steal_pointer(&place), first);
    }
    g_hash_table_insert(family->aliases, g_memdup2(&key, sizeof key), first);
    return *first;
}
