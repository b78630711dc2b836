/* The output of `whylock stacks`. */
#pragma once

#include "tools/stacks/groups.h"

void stacks_view_text(const StackGroups *stacks, Grouping view, guint depth_frames, GString *out);

/* Holds all three views. */
void stacks_view_json(const StackGroups *stacks, guint depth_frames, GString *out);

/* By thread, each stack stands on its thread's id and name. */
void stacks_view_folded(const StackGroups *stacks, Grouping view, guint depth_frames, GString *out);
