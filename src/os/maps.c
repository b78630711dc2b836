#include "os/maps.h"

#include "base/error.h"
#include "os/task.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define DELETED_SUFFIX " (deleted)"

static void clear_mapping(gpointer mapping)
{
    g_free(((Mapping *)mapping)->path);
}

static gboolean parse_mapping(const char *line, Mapping *mapping)
{
    char access[5];
    unsigned major, minor;
    int path_at = 0;
    if (sscanf(line, "%lx-%lx %4c %lx %x:%x %lu %n", &mapping->start, &mapping->end, access,
               &mapping->file_offset, &major, &minor, &mapping->inode, &path_at) != 7)
        return FALSE;
    mapping->device = makedev(major, minor);
    mapping->executable = access[2] == 'x';
    mapping->shared = access[3] == 's';

    GString *path = g_string_new_len(line + path_at, (gssize)strcspn(line + path_at, "\n"));
    g_string_replace(path, "\\012", "\n", 0); /* the only character that the kernel escapes */
    mapping->deleted = g_str_has_suffix(path->str, DELETED_SUFFIX);
    if (mapping->deleted)
        g_string_truncate(path, path->len - strlen(DELETED_SUFFIX));
    mapping->path = g_string_free(path, FALSE);
    return TRUE;
}

GArray *maps_read(int pid, GError **error)
{
    int tid = task_live_tid(pid);
    g_autofree char *path = g_strdup_printf("/proc/%d/maps", tid);
    FILE *file = fopen(path, "re");
    if (!file && errno != ENOENT && errno != ESRCH) {
        ErrorCode code = error_code_of_errno(errno);
        error_set(error, code, "cannot read the memory map of pid %d: %s", pid,
                  code == ERROR_DENIED ? "not permitted; run with sudo" : g_strerror(errno));
        return NULL;
    }
    g_autoptr(GArray) maps = g_array_new(FALSE, FALSE, sizeof(Mapping));
    g_array_set_clear_func(maps, clear_mapping);
    if (file) {
        g_autofree char *line = NULL;
        size_t capacity_bytes = 0;
        for (Mapping mapping; getline(&line, &capacity_bytes, file) > 0;)
            if (parse_mapping(line, &mapping))
                g_array_append_val(maps, mapping);
        fclose(file);
    }
    if (maps->len == 0) {
        error_set(error, ERROR_GONE, "pid %d has exited", pid);
        return NULL;
    }
    return g_steal_pointer(&maps);
}

const Mapping *maps_find(const GArray *maps, guint64 address)
{
    for (guint low = 0, high = maps->len; low < high;) {
        guint middle = low + (high - low) / 2;
        const Mapping *mapping = &g_array_index(maps, Mapping, middle);
        if (address < mapping->start)
            high = middle;
        else if (address >= mapping->end)
            low = middle + 1;
        else
            return mapping;
    }
    return NULL;
}

/* On overlayfs and btrfs, stat and the memory map number one file differently. Mapping the file
 * ourselves shows it in the map's own terms. */
static gboolean maps_alike(int fd, const Mapping *mapping)
{
    void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
    if (page == MAP_FAILED)
        return FALSE;
    g_autoptr(GArray) maps = maps_read(getpid(), NULL);
    const Mapping *ours = maps ? maps_find(maps, GPOINTER_TO_SIZE(page)) : NULL;
    munmap(page, 1);
    return ours && ours->device == mapping->device && ours->inode == mapping->inode;
}

static int open_if_mapped(const char *path, const Mapping *mapping)
{
    /* Opening a FIFO or a device can block or act, so look before opening. */
    int handle = open(path, O_PATH | O_CLOEXEC);
    if (handle < 0)
        return -1;
    struct stat status;
    g_autofree char *handle_path = g_strdup_printf("/proc/self/fd/%d", handle);
    gboolean regular = fstat(handle, &status) == 0 && S_ISREG(status.st_mode);
    int fd = regular ? open(handle_path, O_RDONLY | O_CLOEXEC) : -1;
    close(handle);
    if (fd < 0)
        return -1;
    if ((status.st_dev == mapping->device && status.st_ino == mapping->inode) ||
        maps_alike(fd, mapping))
        return fd;
    close(fd);
    return -1;
}

int maps_open(int pid, const Mapping *mapping)
{
    if (mapping->path[0] != '/')
        return -1;
    int tid = task_live_tid(pid);
    g_autofree char *mapped = /* needs CAP_SYS_ADMIN */
        g_strdup_printf("/proc/%d/map_files/%lx-%lx", tid, mapping->start, mapping->end);
    g_autofree char *rooted = g_strdup_printf("/proc/%d/root%s", tid, mapping->path);
    g_autofree char *program = g_strdup_printf("/proc/%d/exe", tid);
    /* The bare path serves after a chroot, and once the process has exited. */
    const char *const candidates[] = {mapped, rooted, mapping->path, program};
    for (gsize i = 0; i < G_N_ELEMENTS(candidates); i++) {
        int fd = open_if_mapped(candidates[i], mapping);
        if (fd >= 0)
            return fd;
    }
    return -1;
}
