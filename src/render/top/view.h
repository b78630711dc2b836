/* What `whylock top` shows, and what its keys do. */
#pragma once

#include "render/top/screen.h"
#include "render/top/trends.h"

typedef struct TopView TopView;

typedef enum {
    TOP_CONTINUE,
    TOP_SAVE,
    TOP_QUIT,
} TopAction;

/* Borrows both. */
TopView *topview_new(Screen *screen, const Trends *trends, TrendList list);
void topview_free(TopView *view);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TopView, topview_free)

void topview_draw(TopView *view);
TopAction topview_press(TopView *view, int key);
gboolean topview_paused(const TopView *view);

/* Shows a message until the next key. */
void topview_say(TopView *view, const char *format, ...) G_GNUC_PRINTF(2, 3);
