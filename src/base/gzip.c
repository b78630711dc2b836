#include "base/gzip.h"

#include <zlib.h>

#define GZIP_WINDOW_BITS (16 + MAX_WBITS) /* zlib's way to ask for a gzip header */
#define GZIP_MEMORY_LEVEL 8

void gzip_append(GString *out, gpointer data, gsize bytes)
{
    z_stream stream = {.next_in = data, .avail_in = bytes};
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
                     GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        g_error("out of memory");
    gsize start = out->len;
    stream.avail_out = deflateBound(&stream, bytes);
    g_string_set_size(out, start + stream.avail_out);
    stream.next_out = (Bytef *)out->str + start;
    deflate(&stream, Z_FINISH);
    g_string_truncate(out, start + stream.total_out);
    deflateEnd(&stream);
}
