#include "render/top/screen.h"

#include "base/error.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <langinfo.h>
#include <poll.h>
#include <unistd.h>

#define ESCAPE_DELAY_MS 50

enum {
    PAIR_YELLOW = 1,
    PAIR_RED,
    PAIR_CYAN,
};

struct Screen {
    SCREEN *terminal;
    gboolean unicode, colour;
};

Screen *screen_open(GError **error)
{
    SCREEN *terminal = newterm(NULL, stdout, stdin);
    if (!terminal) {
        const char *name = g_getenv("TERM");
        error_set(error, ERROR_UNSUPPORTED,
                  "cannot use the terminal type '%s': try TERM=xterm, or install ncurses-term",
                  name ? name : "");
        return NULL;
    }
    const char *no_colour = g_getenv("NO_COLOR");
    Screen *screen = g_new(Screen, 1);
    *screen = (Screen){.terminal = terminal,
                       .unicode = g_str_equal(nl_langinfo(CODESET), "UTF-8"),
                       .colour = (!no_colour || !*no_colour) && has_colors()};
    if (screen->colour) {
        start_color();
        short background = use_default_colors() == OK ? -1 : COLOR_BLACK;
        init_pair(PAIR_YELLOW, COLOR_YELLOW, background);
        init_pair(PAIR_RED, COLOR_RED, background);
        init_pair(PAIR_CYAN, COLOR_CYAN, background);
    }
    cbreak();
    noecho();
    keypad(stdscr, TRUE);
    set_escdelay(ESCAPE_DELAY_MS);
    curs_set(0);
    return screen;
}

void screen_close(Screen *screen)
{
    endwin();
    delscreen(screen->terminal);
    g_free(screen);
}

void screen_size(G_GNUC_UNUSED const Screen *screen, guint *lines, guint *columns)
{
    *lines = MAX(getmaxy(stdscr), 0);
    *columns = MAX(getmaxx(stdscr), 0);
}

gboolean screen_has_unicode(const Screen *screen)
{
    return screen->unicode;
}

int screen_key(G_GNUC_UNUSED Screen *screen, int timeout_ms)
{
    static const int keys[][2] = {
        {KEY_UP, SCREEN_UP},          {KEY_DOWN, SCREEN_DOWN},      {KEY_LEFT, SCREEN_LEFT},
        {KEY_RIGHT, SCREEN_RIGHT},    {KEY_PPAGE, SCREEN_PAGE_UP},  {KEY_NPAGE, SCREEN_PAGE_DOWN},
        {KEY_HOME, SCREEN_HOME},      {KEY_END, SCREEN_END},        {KEY_ENTER, SCREEN_ENTER},
        {KEY_BACKSPACE, SCREEN_LEFT}, {KEY_RESIZE, SCREEN_RESIZED}, {ERR, SCREEN_NO_KEY}};
    struct pollfd input = {.fd = STDIN_FILENO};
    if (poll(&input, 1, 0) > 0) /* only a hang-up or an error can be reported */
        return SCREEN_CLOSED;
    timeout(timeout_ms);
    int key = getch();
    for (gsize i = 0; i < G_N_ELEMENTS(keys); i++)
        if (key == keys[i][0])
            return keys[i][1];
    return key;
}

void screen_clear(G_GNUC_UNUSED Screen *screen)
{
    erase();
}

static attr_t colour(const Screen *screen, int pair)
{
    return screen->colour ? COLOR_PAIR(pair) : A_NORMAL;
}

/* A Page escapes the target's text, so every sequence here is one of its own. */
static const char *take_style(const Screen *screen, const char *at, attr_t *style)
{
    *style = A_NORMAL;
    do {
        char *end;
        guint64 code = g_ascii_strtoull(at + 1, &end, 10);
        *style |= code == 1    ? A_BOLD
                  : code == 2  ? A_DIM
                  : code == 31 ? colour(screen, PAIR_RED)
                  : code == 33 ? colour(screen, PAIR_YELLOW)
                               : A_NORMAL;
        at = end;
    } while (*at == ';');
    return *at ? at + 1 : at;
}

void screen_put(Screen *screen, guint line, const char *text, ScreenBar bar)
{
    if (move((int)line, 0) == ERR)
        return;
    int room = getmaxx(stdscr);
    attr_t style = A_NORMAL;
    for (const char *at = text; *at;) {
        if (at[0] == '\033' && at[1] == '[') {
            at = take_style(screen, at + 1, &style);
            continue;
        }
        wchar_t character = (wchar_t)g_utf8_get_char(at);
        at = g_utf8_next_char(at);
        if (wcwidth(character) < 0)
            character = '?';
        if ((room -= wcwidth(character)) < 0)
            break;
        attrset(style);
        addnwstr(&character, 1);
    }
    if (bar == BAR_HEADING)
        mvchgat((int)line, 0, -1, A_REVERSE, 0, NULL);
    if (bar == BAR_SELECTED)
        mvchgat((int)line, 0, -1, screen->colour ? A_BOLD : A_BOLD | A_UNDERLINE,
                screen->colour ? PAIR_CYAN : 0, NULL);
}

void screen_show(G_GNUC_UNUSED Screen *screen)
{
    refresh();
}

void screen_invalidate(G_GNUC_UNUSED Screen *screen)
{
    clearok(curscr, TRUE);
}
