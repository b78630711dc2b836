/* A Capture as a file: one JSON document, gzipped. gzip's checksum and length show any damage. */
#pragma once

#include "model/capture.h"

#include <jansson.h>

#define CAPTURE_FILE_VERSION 1

json_t *capture_file_document(const Capture *capture);
void capture_file_write(const Capture *capture, GString *out);

/* Whether the document says that it is a capture, of any version. */
gboolean capture_file_matches(const json_t *document);

/* `name` is the file's, for the message. */
Capture *capture_file_read(const char *name, const json_t *document, GError **error);
