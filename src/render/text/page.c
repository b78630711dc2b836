#include "render/text/page.h"

#include "render/units.h"
#include "render/view.h"

#define PIPE_COLUMNS 120
#define MIN_COLUMNS 60
#define MIN_FUNCTION_COLUMNS 32
#define MAX_FILE_COLUMNS 36
#define MORE " < ..."

static const char *const colours[] = {
    [STYLE_STRONG] = "1", [STYLE_FAINT] = "2", [STYLE_ADVICE] = "33", [STYLE_ALARM] = "1;31"};

Page page_start(const RenderOptions *options, GString *out)
{
    guint width_columns = options->width_columns ? options->width_columns : PIPE_COLUMNS;
    return (Page){.out = out, .options = options, .width_columns = MAX(width_columns, MIN_COLUMNS)};
}

static void put_safe(Page *page, Style style, const char *safe)
{
    if (page->options->colour && colours[style] && *safe)
        g_string_append_printf(page->out, "\033[%sm%s\033[0m", colours[style], safe);
    else
        g_string_append(page->out, safe);
    page->column += units_columns(safe);
}

void page_put(Page *page, Style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *safe = units_safe(text);
    put_safe(page, style, safe);
}

void page_end_line(Page *page)
{
    g_string_append_c(page->out, '\n');
    page->column = 0;
}

static void break_line(Page *page, guint indent_columns)
{
    page_end_line(page);
    page_put(page, STYLE_PLAIN, "%*s", (int)indent_columns, "");
}

static gboolean is_unit(const char *word)
{
    static const char *const units[] = {"ns", "us", "ms", "s", NULL};
    return word && g_strv_contains(units, word);
}

void page_say(Page *page, Style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *safe = units_safe(text);

    /* In a file or a pipe a sentence stays on one line, for grep. */
    g_auto(GStrv) words = g_strsplit(safe, " ", page->options->width_columns ? -1 : 1);
    g_autoptr(GString) line = g_string_new(NULL);
    guint indent_columns = page->column, used_columns = indent_columns;
    for (char **word = words; *word; word++) {
        guint word_columns = units_columns(*word);
        guint unit_columns = is_unit(word[1]) ? 1 + strlen(word[1]) : 0; /* stays with its figure */
        if (line->len && used_columns + word_columns + unit_columns > page->width_columns) {
            put_safe(page, style, line->str);
            break_line(page, indent_columns);
            g_string_truncate(line, 0);
            used_columns = indent_columns;
        }
        g_string_append_printf(line, "%s%s", line->len ? " " : "", *word);
        used_columns += word_columns + 1;
    }
    put_safe(page, style, line->str);
    page_end_line(page);
}

typedef struct {
    char *function, *place; /* the place is empty, or begins with a space */
    guint columns;
} FrameText;

static void clear_frame_text(FrameText *text)
{
    g_free(text->function);
    g_free(text->place);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(FrameText, clear_frame_text)

static FrameText frame_text(const Frame *frame, guint max_columns, gboolean with_args)
{
    GString *place = g_string_new(NULL);
    if (frame->file) {
        g_autofree char *base = g_path_get_basename(frame->file);
        g_autofree char *file = units_shorten(base, MAX_FILE_COLUMNS);
        g_string_append_printf(place, " %s", file);
        if (frame->line > 0)
            g_string_append_printf(place, ":%d", frame->line);
    }
    int room_columns = (int)MIN(max_columns, G_MAXINT16) - (int)units_columns(place->str);
    FrameText text = {
        .function =
            units_shorten(stack_frame_label(frame), MAX(room_columns, MIN_FUNCTION_COLUMNS)),
    };
    if (with_args && frame->args) {
        g_autofree char *safe = units_safe(frame->args);
        g_autofree char *args = g_strdup_printf(" (%s)", safe);
        g_string_prepend(place, args);
    }
    text.place = g_string_free(place, FALSE);
    text.columns = units_columns(text.function) + units_columns(text.place);
    return text;
}

static void put_frame(Page *page, Style style, const FrameText *text)
{
    put_safe(page, style, text->function);
    put_safe(page, STYLE_FAINT, text->place);
}

static guint columns_left(const Page *page, guint reserved_columns)
{
    return page->width_columns - MIN(page->width_columns, page->column + reserved_columns);
}

gboolean page_chain(Page *page, const Stack *outline, guint max_frames, guint max_lines)
{
    if (!outline->depth_frames) {
        page_say(page, STYLE_FAINT, "no stack");
        return TRUE;
    }
    guint count = MIN(outline->depth_frames, MIN(max_frames, view_depth_frames(page->options)));
    guint indent_columns = page->column, lines = 1, i = 0;
    guint room_columns = columns_left(page, strlen("< " MORE));
    for (; i < count; i++) {
        g_auto(FrameText) text = frame_text(&outline->frames[i], room_columns, FALSE);
        gboolean last = i + 1 == outline->depth_frames && !outline->cut;
        if (i && text.columns > columns_left(page, strlen(last ? " < " : " < " MORE))) {
            if (lines++ == max_lines)
                break;
            break_line(page, indent_columns - 1);
        }
        put_safe(page, STYLE_FAINT, i ? " < " : "");
        put_frame(page, i ? STYLE_PLAIN : STYLE_STRONG, &text);
    }
    gboolean whole = i == outline->depth_frames;
    gboolean in_gap = g_strcmp0(outline->frames[i - 1].function, VIEW_GAP) == 0;
    put_safe(page, STYLE_FAINT, in_gap ? "." : !whole ? MORE : outline->cut ? " (cut)" : "");
    page_end_line(page);
    return whole;
}

void page_backtrace(Page *page, const Stack *stack, guint max_frames)
{
    guint end = view_end_frame(stack), own = view_first_frame(stack);
    guint count = MIN(end, MIN(max_frames, view_depth_frames(page->options)));
    const char *tail = !end                 ? "no stack"
                       : count < end        ? "  ..."
                       : view_is_cut(stack) ? "  (cut)"
                                            : "";

    guint indent_columns = page->column, needed_columns = strlen(tail);
    for (guint i = 0; i < count; i++) {
        g_auto(FrameText) text = frame_text(&stack->frames[i], G_MAXUINT, TRUE);
        needed_columns += text.columns + strlen(i ? "  #0 " : "#0 ");
    }
    gboolean one_line = needed_columns <= columns_left(page, 0);
    for (guint i = 0; i < count; i++) {
        if (i && one_line)
            put_safe(page, STYLE_PLAIN, "  ");
        else if (i)
            break_line(page, indent_columns);
        page_put(page, STYLE_FAINT, "#%-*u ", count > 10 && !one_line ? 2 : 1, i);
        guint room_columns = columns_left(page, i + 1 == count ? strlen(tail) : 0);
        g_auto(FrameText) text = frame_text(&stack->frames[i], room_columns, TRUE);
        put_frame(page, i == own ? STYLE_STRONG : STYLE_PLAIN, &text);
    }
    put_safe(page, STYLE_FAINT, tail);
    page_end_line(page);
}

void page_table(Page *page, const Table *table)
{
    g_autoptr(GString) text = g_string_new(NULL);
    table_render(table, text);
    char *body = strchr(text->str, '\n');
    *body++ = '\0';
    page_end_line(page);
    page_put(page, STYLE_STRONG, "%s", text->str);
    page_end_line(page);
    g_string_append(page->out, body);
}
