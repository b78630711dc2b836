#include "collect/bpf/object.h"

#include "base/error.h"
#include "collect/bpf/scope_abi.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    void *memory;
    gsize bytes;
} Globals;

struct BpfObject {
    struct bpf_object *object;
    GPtrArray *links;
    GArray *globals;
};

static gboolean refused(const char *what, int number, GError **error)
{
    if (number == EPERM || (number == EACCES && geteuid() != 0))
        return error_set(
            error, ERROR_DENIED,
            "cannot %s: not permitted; run with sudo, or with CAP_BPF and CAP_PERFMON, "
            "or see 'whylock doctor'",
            what);
    return error_set(
        error, ERROR_UNSUPPORTED,
        "cannot %s: %s; it needs Linux 5.17 or later with BTF (/sys/kernel/btf/vmlinux), "
        "and WHYLOCK_DEBUG=1 shows the details",
        what, g_strerror(number));
}

static void destroy_link(gpointer link)
{
    bpf_link__destroy(link);
}

static void unmap_globals(gpointer data)
{
    Globals *globals = data;
    munmap(globals->memory, globals->bytes);
}

BpfObject *bpfobject_open(const char *elf, gsize bytes, GError **error)
{
    if (!g_getenv("WHYLOCK_DEBUG"))
        libbpf_set_print(NULL);
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "whylock");
    struct bpf_object *opened = bpf_object__open_mem(elf, bytes, &options);
    if (!opened) {
        refused("open the BPF program", errno, error);
        return NULL;
    }
    BpfObject *object = g_new0(BpfObject, 1);
    object->object = opened;
    object->links = g_ptr_array_new_with_free_func(destroy_link);
    object->globals = g_array_new(FALSE, FALSE, sizeof(Globals));
    g_array_set_clear_func(object->globals, unmap_globals);
    return object;
}

void bpfobject_free(BpfObject *object)
{
    if (!object)
        return;
    g_ptr_array_unref(object->links);
    g_array_unref(object->globals);
    bpf_object__close(object->object);
    g_free(object);
}

struct bpf_map *bpfobject_map(const BpfObject *object, const char *name)
{
    return bpf_object__find_map_by_name(object->object, name);
}

struct bpf_program *bpfobject_program(const BpfObject *object, const char *name)
{
    return bpf_object__find_program_by_name(object->object, name);
}

void bpfobject_share(BpfObject *object, const BpfObject *loaded)
{
    struct bpf_map *map, *twin;
    bpf_object__for_each_map (map, object->object)
        bpf_object__for_each_map (twin, loaded->object)
            if (g_str_equal(bpf_map__name(map), bpf_map__name(twin)))
                bpf_map__reuse_fd(map, bpf_map__fd(twin));
}

gboolean bpfobject_load(BpfObject *object, GError **error)
{
    return bpf_object__load(object->object) == 0 || refused("load a BPF program", errno, error);
}

void *bpfobject_globals(BpfObject *object, const char *section, GError **error)
{
    struct bpf_map *map = bpfobject_map(object, section);
    Globals globals = {.bytes = bpf_map__value_size(map)};
    globals.memory =
        mmap(NULL, globals.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);
    if (globals.memory == MAP_FAILED) {
        refused("map a BPF program's variables", errno, error);
        return NULL;
    }
    g_array_append_val(object->globals, globals);
    return globals.memory;
}

void bpfobject_keep(BpfObject *object, struct bpf_link *link)
{
    g_ptr_array_add(object->links, link);
}

static gboolean attach_tracepoints(BpfObject *object, gboolean children, GError **error)
{
    struct bpf_program *program;
    bpf_object__for_each_program (program, object->object) {
        if (!bpf_program__autoload(program) ||
            bpf_program__expected_attach_type(program) != BPF_TRACE_RAW_TP ||
            (!children && g_str_equal(bpf_program__name(program), "scope_fork")))
            continue;
        struct bpf_link *link = bpf_program__attach(program);
        if (!link)
            return refused("attach a BPF program", errno, error);
        bpfobject_keep(object, link);
    }
    return TRUE;
}

gboolean bpfobject_aim(BpfObject *object, Target *target, GError **error)
{
    struct scope *scope = bpfobject_globals(object, ".data.scope", error);
    if (!scope)
        return FALSE;
    scope->pid = target_pid(target);
    scope->children = target_follows_children(target);
    if (!attach_tracepoints(object, scope->children, error))
        return FALSE;
    /* The second round finds those that were forked before the first had found their parent. */
    for (guint round = 0; round <= scope->children; round++) {
        g_autoptr(GArray) pids = target_processes(target);
        for (guint i = 0; i < pids->len; i++)
            bpf_map_update_elem(bpf_map__fd(bpfobject_map(object, "scope_wanted")),
                                &g_array_index(pids, int, i), &(__u8){1}, BPF_ANY);
        g_autoptr(GBytes) nothing = bpfobject_iterate(object, "scope_find", error);
        if (!nothing)
            return FALSE;
    }
    if (scope->tgid == SCOPE_NOBODY || target_exited(target))
        return error_set(error, ERROR_GONE, "pid %d exited before the trace began",
                         target_pid(target));
    return TRUE;
}

GBytes *bpfobject_iterate(BpfObject *object, const char *program, GError **error)
{
    struct bpf_link *link = bpf_program__attach_iter(bpfobject_program(object, program), NULL);
    int fd = link ? bpf_iter_create(bpf_link__fd(link)) : -1;
    g_autoptr(GByteArray) output = g_byte_array_new();
    ssize_t count = -1;
    guint8 chunk[32768];
    /* EAGAIN: the kernel has visited a million tasks and wants to be asked again. */
    while (fd >= 0 && (count = read(fd, chunk, sizeof chunk)) != 0) {
        if (count > 0)
            g_byte_array_append(output, chunk, count);
        else if (errno != EINTR && errno != EAGAIN)
            break;
    }
    if (count < 0)
        refused("list threads with BPF", errno, error);
    if (fd >= 0)
        close(fd);
    bpf_link__destroy(link);
    return count < 0 ? NULL : g_byte_array_free_to_bytes(g_steal_pointer(&output));
}

gint64 bpfobject_missed_runs(const BpfObject *object)
{
    gint64 missed = 0;
    struct bpf_program *program;
    bpf_object__for_each_program (program, object->object) {
        struct bpf_prog_info info = {0};
        __u32 bytes = sizeof info;
        if (bpf_program__autoload(program) &&
            bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &bytes) == 0)
            missed += info.recursion_misses;
    }
    return missed;
}
