/* For `doctor`: runs a tracer or a watcher for real, on a child that contends for one lock. */
#pragma once

#include "collect/tracer.h"
#include "collect/watch/watcher.h"

typedef struct Trial Trial;

/* Forks the child, so call it before any thread is started. */
Trial *trial_new(GError **error);
void trial_free(Trial *trial);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Trial, trial_free)

/* Each succeeds only if it saw the child's lock. */
gboolean trial_trace(Trial *trial, const TracerBackend *backend, GError **error);
gboolean trial_watch(Trial *trial, const Watcher *watcher, GError **error);
