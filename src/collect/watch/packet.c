#include "collect/watch/packet.h"

#include <errno.h>
#include <unistd.h>

#define CTRL_C '\003'
#define ESCAPE '}'
#define RUN_BIAS 29 /* "x*c" stands for x and then c - 29 more of it */

static void expand_runs(const char *from, const char *end, GString *body)
{
    for (; from < end; from++) {
        if (*from != '*' || !body->len || from + 1 == end) {
            g_string_append_c(body, *from);
            continue;
        }
        char repeated = body->str[body->len - 1];
        for (int count = (guchar) * ++from - RUN_BIAS; count > 0; count--)
            g_string_append_c(body, repeated);
    }
}

PacketKind packet_take(GString *input, GString *body)
{
    gsize skipped = 0;
    while (skipped < input->len && input->str[skipped] != '$' && input->str[skipped] != '%' &&
           input->str[skipped] != CTRL_C)
        skipped++;
    g_string_erase(input, 0, skipped);
    g_string_truncate(body, 0);
    if (input->str[0] == CTRL_C) {
        g_string_erase(input, 0, 1);
        return PACKET_INTERRUPT;
    }
    const char *end = memchr(input->str, '#', input->len);
    if (!end || (gsize)(end - input->str) + 3 > input->len)
        return PACKET_NONE;
    PacketKind kind = input->str[0] == '$' ? PACKET_DATA : PACKET_NOTIFICATION;
    expand_runs(input->str + 1, end, body);
    g_string_erase(input, 0, end - input->str + 3);
    return kind;
}

gboolean packet_read(int fd, GString *input)
{
    char chunk[8192];
    ssize_t bytes = read(fd, chunk, sizeof chunk);
    if (bytes > 0)
        g_string_append_len(input, chunk, bytes);
    return bytes > 0 || (bytes < 0 && (errno == EINTR || errno == EAGAIN));
}

gboolean packet_send(int fd, const char *body)
{
    guint8 sum = 0;
    for (const char *at = body; *at; at++)
        sum += (guint8)*at;
    g_autofree char *framed = g_strdup_printf("$%s#%02x", body, sum);
    ssize_t bytes = (ssize_t)strlen(framed);
    return write(fd, framed, bytes) == bytes;
}

void packet_append_hex(GString *out, const void *data, gsize bytes)
{
    static const char digits[] = "0123456789abcdef";
    for (const guint8 *at = data; bytes--; at++) {
        g_string_append_c(out, digits[*at >> 4]);
        g_string_append_c(out, digits[*at & 15]);
    }
}

gboolean packet_parse_hex(const char *text, void *into, gsize bytes)
{
    for (guint8 *at = into; bytes--; text += 2) {
        if (!g_ascii_isxdigit(text[0]) || !g_ascii_isxdigit(text[1]))
            return FALSE;
        *at++ = g_ascii_xdigit_value(text[0]) * 16 + g_ascii_xdigit_value(text[1]);
    }
    return TRUE;
}

void packet_parse_binary(const GString *body, gsize offset, void *into, gsize bytes)
{
    for (char *at = into; bytes-- && offset < body->len; offset++)
        *at++ =
            (char)(body->str[offset] == ESCAPE ? body->str[++offset] ^ 0x20 : body->str[offset]);
}

const char *packet_stop_field(const char *reply, const char *name)
{
    if (reply[0] != 'T' || strlen(reply) < 3)
        return NULL;
    gsize length = strlen(name);
    for (const char *at = reply + 2; at; at = strchr(at + 1, ';'))
        if (strncmp(at + 1, name, length) == 0 && at[1 + length] == ':')
            return at + length + 2;
    return NULL;
}
