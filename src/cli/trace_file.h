/* -f: another tool's ranking or trace takes the place of tracing. */
#pragma once

#include "cli/options.h"
#include "cli/pipeline.h"

/* Fills a pipeline that has no target. Where the file's process lives and is wanted, it opens that
 * into *target, and aims the pipeline at it. */
gboolean trace_file_read(Pipeline *pipeline, const char *path, const TargetOptions *options,
                         gboolean to_watch, Target **target, GError **error);
