/* The output of `whylock stacks`. */
#pragma once

#include "vitals/crowd.h"

void crowdview_text(const Crowd *crowd, CrowdView view, guint depth_frames, GString *out);

/* Holds all three views. */
void crowdview_json(const Crowd *crowd, guint depth_frames, GString *out);

/* By thread, each stack stands on its thread's id and name. */
void crowdview_folded(const Crowd *crowd, CrowdView view, guint depth_frames, GString *out);
