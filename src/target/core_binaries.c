/* Finds the files that a core had mapped. A core holds the first page of each, with its program
 * headers and build id, and only a file that agrees with that page is used. */
#include "base/error.h"
#include "base/intern.h"
#include "target/core.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define PAGE_BYTES 4096
#define MAX_HEADERS (PAGE_BYTES / sizeof(Elf64_Phdr))
#define MAX_LISTED_FILES 3

/* What the first page of an ELF file says. */
typedef struct {
    guint count;
    Elf64_Phdr segments[MAX_HEADERS];
    const char *build_id; /* interned hex, or NULL */
} Head;

typedef enum {
    FOUND,
    FOUND_UNCHECKED, /* the core lacks its first page */
    OTHER_BUILD,
    MISSING,
    OUTCOMES,
} Outcome;

static const char *find_build_id(const guint8 *page, const Elf64_Phdr *segment)
{
    guint64 end = MIN(segment->p_offset + MIN(segment->p_filesz, PAGE_BYTES), PAGE_BYTES);
    Elf64_Nhdr note;
    for (guint64 at = segment->p_offset; at < end && sizeof note <= end - at;) {
        memcpy(&note, page + at, sizeof note);
        at += sizeof note + ((note.n_namesz + G_GUINT64_CONSTANT(3)) & ~G_GUINT64_CONSTANT(3));
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof "GNU" && note.n_descsz > 1 &&
            at + note.n_descsz <= end) {
            g_autoptr(GString) hex = g_string_new(NULL);
            for (guint i = 0; i < note.n_descsz; i++)
                g_string_append_printf(hex, "%02x", page[at + i]);
            return intern_text(hex->str);
        }
        at += (note.n_descsz + G_GUINT64_CONSTANT(3)) & ~G_GUINT64_CONSTANT(3);
    }
    return NULL;
}

static gboolean parse_head(const guint8 *page, Head *head)
{
    Elf64_Ehdr header;
    memcpy(&header, page, sizeof header);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phoff >= PAGE_BYTES)
        return FALSE;
    *head =
        (Head){.count = MIN(header.e_phnum, (PAGE_BYTES - header.e_phoff) / sizeof(Elf64_Phdr))};
    memcpy(head->segments, page + header.e_phoff, head->count * sizeof(Elf64_Phdr));
    for (guint i = 0; i < head->count && !head->build_id; i++)
        if (head->segments[i].p_type == PT_NOTE)
            head->build_id = find_build_id(page, &head->segments[i]);
    return TRUE;
}

/* A file of debug information has the build id too, but its code is left out. */
static gboolean has_code_at(const Head *head, guint64 offset, guint64 bytes)
{
    for (guint i = 0; i < head->count; i++) {
        const Elf64_Phdr *segment = &head->segments[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X && segment->p_filesz &&
            segment->p_offset < offset + bytes && offset < segment->p_offset + segment->p_filesz)
            return TRUE;
    }
    return FALSE;
}

static gboolean is_same_build(const Head *dumped, const Head *file)
{
    if (dumped->build_id || file->build_id)
        return dumped->build_id == file->build_id;
    return dumped->count == file->count &&
           memcmp(dumped->segments, file->segments, file->count * sizeof(Elf64_Phdr)) == 0;
}

/* Opening a FIFO or a device can block or act, so it looks first. */
static int open_program(const char *path, Head *head)
{
    struct stat status;
    guint8 page[PAGE_BYTES] = {0};
    int fd = stat(path, &status) == 0 && S_ISREG(status.st_mode)
                 ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                 : -1;
    if (fd < 0 || (read(fd, page, sizeof page) > 0 && parse_head(page, head) &&
                   has_code_at(head, 0, G_MAXINT64)))
        return fd;
    close(fd);
    return -1;
}

static void add_by_build_id(GPtrArray *paths, const char *root, const char *folder, const char *id)
{
    g_ptr_array_add(paths, g_strdup_printf("%s%s/.build-id/%.2s/%s", root, folder, id, id + 2));
    g_ptr_array_add(paths,
                    g_strdup_printf("%s%s/.build-id/%.2s/%s.debug", root, folder, id, id + 2));
}

/* Where a file may be. Without a page to check it by, only at its own path. */
static GPtrArray *candidates(const CoreSearch *search, const char *path, const Head *dumped)
{
    const char *root = search->sysroot ? search->sysroot : "";
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(paths, g_strconcat(root, path, NULL));
    if (!dumped)
        return paths;
    g_autofree char *name = g_path_get_basename(path), *beside = g_path_get_dirname(search->path);
    g_ptr_array_add(paths, g_str_has_prefix(path, "/usr/") ? g_strconcat(root, path + 4, NULL)
                                                           : g_strconcat(root, "/usr", path, NULL));
    g_ptr_array_add(paths, g_strdup(path));
    g_ptr_array_add(paths, g_build_filename(beside, name, NULL));
    if (search->sysroot)
        g_ptr_array_add(paths, g_build_filename(root, name, NULL));
    for (char **folder = search->debug_dirs; folder && *folder; folder++) {
        g_ptr_array_add(paths, g_build_filename(*folder, name, NULL));
        if (dumped->build_id)
            add_by_build_id(paths, "", *folder, dumped->build_id);
    }
    if (dumped->build_id) {
        add_by_build_id(paths, root, "/usr/lib", dumped->build_id);
        add_by_build_id(paths, root, "/usr/lib/debug", dumped->build_id);
    }
    return paths;
}

/* Leaves `head` as the core or the file has it. */
static Outcome find_file(Core *core, const GPtrArray *paths, const Mapping *first, gboolean dumped,
                         Head *head)
{
    Outcome outcome = MISSING;
    for (guint i = 0; i < paths->len; i++) {
        Head file;
        int fd = open_program(paths->pdata[i], &file);
        if (fd < 0)
            continue;
        if (!dumped || is_same_build(head, &file)) {
            g_hash_table_insert(core->files, GSIZE_TO_POINTER(first->inode), GINT_TO_POINTER(fd));
            *head = file;
            return dumped ? FOUND : FOUND_UNCHECKED;
        }
        close(fd);
        outcome = OTHER_BUILD;
    }
    return outcome;
}

/* gcore leaves out all mention of the mappings that it does not dump, and with it their rights. */
static void mark_code(Core *core, guint first, const Head *head)
{
    Mapping *maps = (Mapping *)core->maps->data;
    for (guint i = first; i < core->maps->len && maps[i].inode == maps[first].inode; i++) {
        const CoreSegment *segment = core_segment_at(core, maps[i].start);
        maps[i].executable =
            segment ? segment->executable
                    : head && has_code_at(head, maps[i].file_offset, maps[i].end - maps[i].start);
    }
}

static void note_files(Core *core, const GPtrArray *paths, const char *fault, const char *remedy)
{
    if (!paths->len)
        return;
    g_autoptr(GString) list = g_string_new(NULL);
    for (guint i = 0; i < MIN(paths->len, MAX_LISTED_FILES); i++)
        g_string_append_printf(list, "%s%s", i ? ", " : "", (const char *)paths->pdata[i]);
    if (paths->len > MAX_LISTED_FILES)
        g_string_append_printf(list, " and %u more", paths->len - MAX_LISTED_FILES);
    g_ptr_array_add(core->notes, (gpointer)intern_printf("%s: %s. %s", fault, list->str, remedy));
}

static gboolean refuse_exe(const CoreSearch *search, Outcome outcome, const Head *dumped,
                           GError **error)
{
    if (outcome == MISSING)
        return error_set(error, ERROR_FAILED, "cannot use --exe %s: %s", search->exe,
                         access(search->exe, R_OK) ? g_strerror(errno) : "it is not a program");
    return error_set(error, ERROR_FAILED,
                     "%s is not the build that was dumped, whose build id is %s", search->exe,
                     dumped->build_id ? dumped->build_id : "absent");
}

gboolean core_find_binaries(Core *core, const CoreSearch *search, GError **error)
{
    static const char remedy[] = "Their frames have no names, and stacks may end there; give the "
                                 "right files with --exe or --sysroot.";
    g_autoptr(GPtrArray) lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    for (Outcome outcome = 0; outcome < OUTCOMES; outcome++)
        g_ptr_array_add(lists, g_ptr_array_new());
    for (guint i = 0; i < core->maps->len; i++) {
        const Mapping *first = &g_array_index(core->maps, Mapping, i);
        guint8 page[PAGE_BYTES];
        Head head = {0};
        if (!first->inode || (first->file_offset && i && first[-1].inode == first->inode))
            continue;
        gboolean dumped = !first->file_offset && core_read(core, first->start, page, sizeof page);
        if (dumped && !parse_head(page, &head))
            continue;
        gboolean given = search->exe && g_strcmp0(first->path, core->executable) == 0;
        g_autoptr(GPtrArray) paths = candidates(search, first->path, dumped ? &head : NULL);
        if (given) {
            g_ptr_array_set_size(paths, 0);
            g_ptr_array_add(paths, g_strdup(search->exe));
        }
        Outcome outcome =
            first->file_offset ? MISSING : find_file(core, paths, first, dumped, &head);
        if (given && !first->file_offset && outcome > FOUND_UNCHECKED)
            return refuse_exe(search, outcome, &head, error);
        mark_code(core, i, head.count ? &head : NULL);
        if (head.count)
            g_ptr_array_add(lists->pdata[outcome], first->path);
    }
    note_files(core, lists->pdata[OTHER_BUILD], "Here is only another build of", remedy);
    note_files(core, lists->pdata[MISSING], "Not found here", remedy);
    note_files(core, lists->pdata[FOUND_UNCHECKED], "The core lacks the build id of",
               "Names from them are right only if they have not changed since.");
    return TRUE;
}
