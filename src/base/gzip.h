/* Writes gzip. */
#pragma once

#include <glib.h>

void gzip_append(GString *out, gpointer data, gsize bytes);
