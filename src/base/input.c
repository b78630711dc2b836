#include "base/input.h"

#include "base/error.h"

#include <errno.h>
#include <unistd.h>
#include <zlib.h>

#define BLOCK_BYTES 65536
#define FIRST_OF_PAIR 0x36 /* the top six bits of a surrogate */
#define SECOND_OF_PAIR 0x37

struct Input {
    char *name;
    const char *next, *end;

    gzFile file; /* NULL for borrowed bytes */
    char *raw;
    char *decoded; /* NULL unless it is UTF-16 */
    gboolean big_endian;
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

static gunichar unit_at(const Input *input, const char *at)
{
    return (guint8)at[input->big_endian] | (guint8)at[!input->big_endian] << 8;
}

/* Not with iconv, which needs a module of the C library's for this that a static binary lacks. */
static gboolean decode_block(Input *input, GError **error)
{
    const char *from = input->next;
    char *to = input->decoded;
    for (; input->end - from >= 2; from += 2) {
        gunichar unit = unit_at(input, from);
        if (unit >> 10 == FIRST_OF_PAIR && input->end - from < 4)
            break;
        if (unit >> 10 == FIRST_OF_PAIR && unit_at(input, from + 2) >> 10 == SECOND_OF_PAIR)
            unit = 0x10000 + ((unit & 0x3ff) << 10 | (unit_at(input, from += 2) & 0x3ff));
        if (!g_unichar_validate(unit))
            return cannot_read(input, "it starts as UTF-16, but goes on as something else", error);
        to += g_unichar_to_utf8(unit, to);
    }
    input->undecoded_bytes = input->end - from;
    memmove(input->raw, from, input->undecoded_bytes);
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
        input->big_endian = input->raw[0] == '\xfe';
        input->next += 2;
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
        (!read_block(input, error) || (input->decoded && !decode_block(input, error))))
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
