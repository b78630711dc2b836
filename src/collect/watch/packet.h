/* The framing of gdb's remote protocol, which the stub speaks to gdb, and the guard to gdbserver.
 */
#pragma once

#include <glib.h>

typedef enum {
    PACKET_NONE,         /* more input is needed */
    PACKET_DATA,         /* $...#xx */
    PACKET_NOTIFICATION, /* %...#xx */
    PACKET_INTERRUPT,    /* a lone Ctrl-C */
} PacketKind;

/* Moves the first whole packet from `input` to `body`, with runs expanded. Acknowledgements are
 * skipped, and checksums are not checked: both links are local. */
PacketKind packet_take(GString *input, GString *body);

/* Appends what one read gives. FALSE once the other side has closed. */
gboolean packet_read(int fd, GString *input);

gboolean packet_send(int fd, const char *body);

void packet_append_hex(GString *out, const void *data, gsize bytes);

/* FALSE if the text does not begin with that many bytes in hex. */
gboolean packet_parse_hex(const char *text, void *into, gsize bytes);

/* Fills `into` from the escaped binary data at that offset of a packet, as far as that goes. */
void packet_parse_binary(const GString *body, gsize offset, void *into, gsize bytes);

/* The value of `name:value;` in a stop reply such as "T05watch:7f10;thread:p1.2;", or NULL. */
const char *packet_stop_field(const char *reply, const char *name);
