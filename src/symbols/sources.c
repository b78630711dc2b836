#include "symbols/sources.h"

#include "base/intern.h"

#include <sys/stat.h>
#include <unistd.h>

#define MAX_FILE_BYTES (8 << 20)
#define MAX_LINE_BYTES 200

struct Sources {
    GHashTable *files; /* "rights:path" -> its lines, or NULL */
};

static void free_lines(gpointer lines)
{
    if (lines)
        g_ptr_array_unref(lines);
}

Sources *sources_new(void)
{
    Sources *sources = g_new0(Sources, 1);
    sources->files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_lines);
    return sources;
}

void sources_free(Sources *sources)
{
    g_hash_table_unref(sources->files);
    g_free(sources);
}

/* The target's DWARF chooses the path, and a report travels: keep the target's own secrets out. */
static gboolean is_source_name(const char *path)
{
    static const char *const extensions[] = {
        "c",  "h",  "cc", "cpp", "cxx", "c++", "C", "hh",  "hpp", "hxx", "tcc", "inl", "ipp", "inc",
        "ic", "rs", "go", "zig", "d",   "S",   "s", "f90", "m",   "mm",  "y",   "yy",  "py",  NULL};
    const char *dot = strrchr(path, '.');
    return g_path_is_absolute(path) && dot && g_strv_contains(extensions, dot + 1);
}

static gboolean leads_to_source(int fd)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autofree char *path = g_file_read_link(link, NULL);
    return path && is_source_name(path);
}

static GPtrArray *read_lines(const AccessRights *rights, const char *path)
{
    if (!is_source_name(path))
        return NULL;
    int fd = access_rights_open(rights, path);
    if (fd < 0)
        return NULL;
    struct stat status;
    g_autofree char *text = NULL;
    if (leads_to_source(fd) && fstat(fd, &status) == 0 && status.st_size <= MAX_FILE_BYTES) {
        text = g_malloc0(status.st_size + 1);
        if (read(fd, text, status.st_size) < 0)
            g_clear_pointer(&text, g_free);
    }
    close(fd);
    if (!text)
        return NULL;
    g_autofree char **split = g_strsplit_set(text, "\n", -1);
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
    for (char **line = split; *line; line++)
        g_ptr_array_add(lines, *line);
    return lines;
}

const char *sources_line(Sources *sources, const AccessRights *rights, const char *path, int line)
{
    GPtrArray *lines;
    g_autofree char *key = g_strdup_printf("%p:%s", (const void *)rights, path);
    if (!g_hash_table_lookup_extended(sources->files, key, NULL, (gpointer *)&lines)) {
        lines = read_lines(rights, path);
        g_hash_table_insert(sources->files, g_steal_pointer(&key), lines);
    }
    if (!lines || line < 1 || (guint)line > lines->len)
        return NULL;
    const char *start = lines->pdata[line - 1];
    if (line == 1 && g_str_has_prefix(start, "\xef\xbb\xbf"))
        start += 3;
    g_autofree char *text = g_strndup(start + strspn(start, " \t"), MAX_LINE_BYTES);
    return *g_strchomp(text) ? intern_text(text) : NULL;
}
