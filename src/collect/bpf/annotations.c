#include "collect/bpf/annotations.h"

#include "base/embedded.h"
#include "base/error.h"
#include "os/maps.h"

#include <errno.h>
#include <gelf.h>
#include <string.h>
#include <unistd.h>

#define PROVIDER "whylock"

EMBEDDED(annotation_bpf_o);

struct Annotations {
    const BpfObject *tracer;
    Capture *capture;
    BpfObject *object;    /* loaded when the first probe is found */
    GHashTable *searched; /* "pid:device:inode" */
};

Annotations *annotations_new(const BpfObject *tracer, Capture *capture)
{
    Annotations *annotations = g_new0(Annotations, 1);
    annotations->tracer = tracer;
    annotations->capture = capture;
    annotations->searched = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    elf_version(EV_CURRENT);
    return annotations;
}

void annotations_free(Annotations *annotations)
{
    if (!annotations)
        return;
    bpfobject_free(annotations->object);
    g_hash_table_unref(annotations->searched);
    g_free(annotations);
}

static gboolean mentions_provider(int fd)
{
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    gboolean found = FALSE;
    for (Elf_Scn *section = NULL; !found && (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_NOTE)
            continue;
        Elf_Data *data = elf_rawdata(section, NULL);
        found = data && data->d_buf &&
                memmem(data->d_buf, data->d_size, PROVIDER "\0wait", sizeof PROVIDER "\0wait");
    }
    elf_end(elf);
    return found;
}

static gboolean load(Annotations *annotations, GError **error)
{
    g_autoptr(BpfObject) object =
        bpfobject_open(embedded_annotation_bpf_o, embedded_annotation_bpf_o_bytes, error);
    if (!object)
        return FALSE;
    bpf_program__set_autoload(bpfobject_program(object, "scope_find"), false);
    bpf_program__set_autoload(bpfobject_program(object, "scope_fork"), false);
    bpfobject_share(object, annotations->tracer);
    if (!bpfobject_load(object, error))
        return FALSE;
    annotations->object = g_steal_pointer(&object);
    return TRUE;
}

static gboolean attach(Annotations *annotations, int pid, int fd, GError **error)
{
    /* The wait comes last: none may begin before its end can be seen. */
    static const char *const probes[] = {"release", "acquire", "wait"};
    if (!annotations->object && !load(annotations, error))
        return FALSE;
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    for (guint i = 0; i < G_N_ELEMENTS(probes); i++) {
        g_autofree char *name = g_strconcat("annotation_", probes[i], NULL);
        struct bpf_link *link = bpf_program__attach_usdt(
            bpfobject_program(annotations->object, name), pid, path, PROVIDER, probes[i], NULL);
        if (link)
            bpfobject_keep(annotations->object, link);
        else if (errno != ENOENT || !g_str_equal(probes[i], "release")) /* only blame needs that */
            return error_set(error, error_code_of_errno(errno), "cannot attach to probe '%s': %s",
                             probes[i], g_strerror(errno));
    }
    return TRUE;
}

void annotations_search(Annotations *annotations, int pid)
{
    g_autoptr(GArray) maps = maps_read(pid, NULL);
    for (guint i = 0; maps && i < maps->len; i++) {
        const Mapping *mapping = &g_array_index(maps, Mapping, i);
        if (!mapping->executable || !mapping->inode ||
            !g_hash_table_add(annotations->searched,
                              g_strdup_printf("%d:%" G_GUINT64_FORMAT ":%" G_GUINT64_FORMAT, pid,
                                              mapping->device, mapping->inode)))
            continue;
        int fd = maps_open(pid, mapping);
        if (fd < 0)
            continue;
        g_autoptr(GError) error = NULL;
        if (mentions_provider(fd) && !attach(annotations, pid, fd, &error))
            capture_note(annotations->capture, "The annotated locks of %s are missing: %s.",
                         mapping->path, error->message);
        close(fd);
    }
}
