/* The whole terminal, through ncurses. */
#pragma once

#include <glib.h>

typedef struct Screen Screen;

/* Keys are characters, or one of these. */
enum {
    SCREEN_NO_KEY = -1,
    SCREEN_ENTER = '\n',
    SCREEN_ESCAPE = 27,
    SCREEN_UP = 0x1000,
    SCREEN_DOWN,
    SCREEN_LEFT,
    SCREEN_RIGHT,
    SCREEN_PAGE_UP,
    SCREEN_PAGE_DOWN,
    SCREEN_HOME,
    SCREEN_END,
    SCREEN_RESIZED,
    SCREEN_CLOSED, /* the terminal has gone */
};

typedef enum {
    BAR_NONE,
    BAR_HEADING,
    BAR_SELECTED,
} ScreenBar;

Screen *screen_open(GError **error);
void screen_close(Screen *screen);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Screen, screen_close)

void screen_size(const Screen *screen, guint *lines, guint *columns);
gboolean screen_has_unicode(const Screen *screen);

/* Waits for timeout_ms at most. */
int screen_key(Screen *screen, int timeout_ms);

void screen_clear(Screen *screen);

/* Draws a line that a Page wrote, colours included. What does not fit is left out. */
void screen_put(Screen *screen, guint line, const char *text, ScreenBar bar);

void screen_show(Screen *screen);

/* Something else has written to the terminal: the next screen_show repaints all of it. */
void screen_invalidate(Screen *screen);
