#include "base/input.h"

#include "base/error.h"

#include <errno.h>
#include <unistd.h>
#include <zlib.h>

#define BLOCK_BYTES 65536

struct Input {
    char *name;
    const char *next, *end;

    gzFile file; /* NULL for borrowed bytes */
    char *raw;
    GIConv utf16; /* NULL for any other encoding */
    char *decoded;
    gsize undecoded_bytes; /* at the start of `raw`: half a character */
};

static gboolean cannot_read(const Input *input, const char *why, GError **error)
{
    return error_set(error, ERROR_FAILED, "cannot read %s: %s", input->name, why);
}

static gboolean read_block(Input *input, GError **error)
{
    gsize kept = input->undecoded_bytes;
    int count = gzread(input->file, input->raw + kept, BLOCK_BYTES - kept), number = errno, status;
    gzerror(input->file, &status);
    if (status != Z_OK)
        return cannot_read(input,
                           status == Z_ERRNO       ? g_strerror(number)
                           : status == Z_BUF_ERROR ? "its gzip data is cut short"
                                                   : "its gzip data is damaged",
                           error);
    input->next = input->raw;
    input->end = input->raw + (count ? kept + count : 0);
    return TRUE;
}

static gboolean decode_block(Input *input, GError **error)
{
    char *from = input->raw, *to = input->decoded;
    gsize left = input->end - input->next, room = 2 * (gsize)BLOCK_BYTES;
    if (g_iconv(input->utf16, &from, &left, &to, &room) == (gsize)-1 && errno != EINVAL)
        return cannot_read(input, "it starts as UTF-16, but goes on as something else", error);
    memmove(input->raw, from, left);
    input->undecoded_bytes = left;
    input->next = input->decoded;
    input->end = to;
    return TRUE;
}

Input *input_open(const char *path, GError **error)
{
    gboolean is_stdin = g_str_equal(path, "-");
    g_autoptr(Input) input = input_from_bytes(is_stdin ? "stdin" : path, "", 0);
    input->raw = g_malloc0(BLOCK_BYTES + 1);
    input->file = is_stdin ? gzdopen(dup(STDIN_FILENO), "r") : gzopen(path, "re");
    if (input->file ? !read_block(input, error) : !cannot_read(input, g_strerror(errno), error))
        return NULL;
    if (g_str_has_prefix(input->raw, "\xff\xfe") || g_str_has_prefix(input->raw, "\xfe\xff")) {
        input->utf16 = g_iconv_open("UTF-8", "UTF-16");
        input->decoded = g_malloc(2 * (gsize)BLOCK_BYTES);
        if (!decode_block(input, error))
            return NULL;
    }
    return g_steal_pointer(&input);
}

Input *input_from_bytes(const char *name, const void *bytes, gsize count)
{
    Input *input = g_new(Input, 1);
    *input = (Input){.name = g_strdup(name), .next = bytes, .end = (const char *)bytes + count};
    return input;
}

void input_free(Input *input)
{
    if (!input)
        return;
    g_clear_pointer(&input->file, gzclose);
    g_clear_pointer(&input->utf16, g_iconv_close);
    g_free(input->decoded);
    g_free(input->raw);
    g_free(input->name);
    g_free(input);
}

const char *input_name(const Input *input)
{
    return input->name;
}

gssize input_peek(Input *input, const char **bytes, GError **error)
{
    if (input->next == input->end && input->file &&
        (!read_block(input, error) || (input->utf16 && !decode_block(input, error))))
        return -1;
    *bytes = input->next;
    return input->end - input->next;
}

void input_skip(Input *input, gsize count)
{
    input->next += count;
}

GString *input_read_all(Input *input, guint limit_mib, GError **error)
{
    g_autoptr(GString) all = g_string_new(NULL);
    const char *bytes;
    gssize count;
    while ((count = input_peek(input, &bytes, error)) > 0) {
        if (all->len + count > (gsize)limit_mib << 20) {
            error_set(error, ERROR_FAILED, "%s is larger than the %u MiB that it may be",
                      input->name, limit_mib);
            return NULL;
        }
        g_string_append_len(all, bytes, count);
        input_skip(input, count);
    }
    return count == 0 ? g_steal_pointer(&all) : NULL;
}
