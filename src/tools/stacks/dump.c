#include "tools/stacks/dump.h"

#include "base/error.h"
#include "base/intern.h"
#include "base/lines.h"
#include "symbols/demangle.h"

#define DIGITS "0123456789"

typedef struct {
    StackGroups *stacks;
    gint64 frames;

    /* The thread being read. */
    Stack *stack;
    int tid;
    const char *thread;
    gboolean headed;

    /* What the next line may add to its last frame. */
    gboolean wants_name, wants_place;
    gboolean from_elfutils;
} Reader;

static gboolean skip(char **text, const char *prefix)
{
    if (!g_str_has_prefix(*text, prefix))
        return FALSE;
    *text += strlen(prefix);
    *text += strspn(*text, " \t");
    return TRUE;
}

static int number_at(const char *text)
{
    gint64 number = g_ascii_strtoll(text, NULL, 10);
    return number > 0 && number <= G_MAXINT ? (int)number : 0;
}

static void end_thread(Reader *reader)
{
    if (reader->stack) {
        reader->stack->cut |= reader->stack->depth_frames == 0;
        stack_groups_add(reader->stacks, reader->tid, reader->thread, reader->stack, NULL, 1);
        stack_unref(reader->stack);
    }
    *reader = (Reader){.stacks = reader->stacks, .frames = reader->frames};
}

/* `Thread 3 (Thread 0x41e37940 (LWP 8103) "name"):` or `TID 8103:` */
static gboolean read_heading(Reader *reader, char *line)
{
    gboolean from_elfutils = skip(&line, "TID ");
    if ((!from_elfutils && !skip(&line, "Thread ")) || !g_ascii_isdigit(*line))
        return FALSE;
    char *rest = line + strspn(line, DIGITS ".");
    rest += strspn(rest, " \t");
    if (*rest != (from_elfutils ? ':' : '('))
        return FALSE;
    /* On opening a core, gdb prints the current frame before it is asked for any stack. */
    if (reader->stack && !reader->headed && reader->stack->depth_frames == 1)
        g_clear_pointer(&reader->stack, stack_unref);
    end_thread(reader);
    reader->stack = stack_new();
    reader->headed = TRUE;

    char *open = strchr(rest, '"'), *close = strrchr(rest, '"');
    if (close > open) {
        *open = *close = '\0';
        reader->thread = intern_text(open + 1);
    }
    const char *id = strstr(rest, "LWP ");
    if (!id)
        id = strstr(rest, "process ");
    if (from_elfutils)
        reader->tid = number_at(line);
    else if (id)
        reader->tid = number_at(strchr(id, ' '));
    else if (strchr(rest, '.')) /* a remote target's "Thread PID.TID" */
        reader->tid = number_at(strchr(rest, '.') + 1);
    return TRUE;
}

/* Takes "FILE:LINE" or "FILE:LINE:COLUMN". */
static gboolean read_source(Frame *frame, char *text)
{
    for (int numbers = 0; numbers < 2; numbers++) {
        char *colon = strrchr(text, ':');
        if (!colon || !colon[1] || colon[1 + strspn(colon + 1, DIGITS)]) {
            if (numbers == 0)
                return FALSE;
            break;
        }
        frame->line = number_at(colon + 1);
        *colon = '\0';
    }
    frame->file = intern_text(text);
    return TRUE;
}

/* A dump gives addresses, not offsets in a module. Where a program has no symbols the address is
 * all that tells its functions apart; of a library, the name says more. */
static void set_module(Frame *frame, const char *path)
{
    if (!frame->function && !strstr(path, ".so"))
        return;
    frame->module = intern_text(path);
    frame->offset = 0;
}

/* gdb's "at FILE:LINE" or "from MODULE", after the arguments or on a line of its own. */
static gboolean read_place(Frame *frame, char *text)
{
    char *at = g_strrstr(text, ") at "), *from = g_strrstr(text, ") from ");
    if (at || from)
        text = (!from || (at && at > from) ? at : from) + strlen(") ");
    if (skip(&text, "at "))
        return read_source(frame, text);
    if (!skip(&text, "from ") || *text == '=' || strchr(text, '"'))
        return FALSE;
    set_module(frame, text);
    return TRUE;
}

/* gdb puts a space before the arguments; a C++ name has one before a bracket only within others. */
static gsize name_length(const char *text)
{
    int depth = 0;
    const char *at = text;
    for (; *at; at++) {
        if (*at == 'o' && g_str_has_prefix(at, "operator")) {
            at += strlen("operator") - 1;
            for (int signs = 0; signs < 3 && at[1] && strchr("<>=-", at[1]); signs++)
                at++;
        } else if (strchr("(<[{", *at)) {
            depth++;
        } else if (strchr(")>]}", *at) && depth > 0 && !(*at == '>' && at[-1] == '-')) {
            depth--;
        } else if (depth == 0 && at[0] == ' ' && at[1] == '(' &&
                   !g_str_has_prefix(at, " (anonymous namespace)")) {
            break;
        }
    }
    return at - text;
}

static void set_function(Frame *frame, const char *text, gsize length)
{
    g_autofree char *name = g_strstrip(g_strndup(text, length));
    if (!*name || g_str_equal(name, "??"))
        return;
    gboolean remark = name[0] == '<' && strchr(name, '>') == name + strlen(name) - 1;
    frame->function = remark ? intern_text(name) : demangle_short(name);
    frame->offset = 0;
}

static void read_gdb_frame(Reader *reader, Frame *frame, char *text)
{
    gsize length = name_length(text);
    set_function(frame, text, length);
    reader->wants_name = !*text;
    reader->wants_place = !read_place(frame, text + length);
}

/* `name - module`, either of which may be missing. With -a, "- 1" marks a return address. */
static void read_elfutils_frame(Reader *reader, Frame *frame, char *text)
{
    if (g_str_equal(text, "- 1"))
        text += strlen(text);
    skip(&text, "- 1 ");
    char *dash = g_str_has_prefix(text, "- ") ? text : strstr(text, " - ");
    set_function(frame, text, dash ? (gsize)(dash - text) : strlen(text));
    if (dash)
        set_module(frame, strchr(dash, '-') + 2);
    reader->wants_place = TRUE;
}

static gboolean read_frame(Reader *reader, char *line)
{
    if (line[0] != '#' || !g_ascii_isdigit(line[1]))
        return FALSE;
    char *text = line + 1 + strspn(line + 1, DIGITS);
    gsize gap = strspn(text, " \t");
    text += gap;
    Frame frame = {0};
    gboolean addressed = g_str_has_prefix(text, "0x");
    if (!gap || (!addressed && !strchr(text, '(') && !strchr(text, '<') && strchr(text, ' ')))
        return FALSE;
    if (addressed) {
        frame.offset = g_ascii_strtoull(text, &text, 16);
        text += strspn(text, " \t");
    }
    if (number_at(line + 1) == 0 && reader->stack && reader->stack->depth_frames)
        end_thread(reader);
    if (!reader->stack)
        reader->stack = stack_new();
    reader->frames++;
    reader->wants_name = reader->wants_place = FALSE;
    if (reader->stack->depth_frames >= DUMP_MAX_FRAMES) {
        reader->stack->cut = TRUE;
        return TRUE;
    }
    reader->from_elfutils = addressed && !g_str_equal(text, "in") && !g_str_has_prefix(text, "in ");
    if (reader->from_elfutils) {
        read_elfutils_frame(reader, &frame, text);
    } else {
        if (addressed)
            skip(&text, "in");
        read_gdb_frame(reader, &frame, text);
    }
    stack_append(reader->stack, &frame);
    return TRUE;
}

static gboolean says_cut(const char *line)
{
    return g_str_has_prefix(line, "Backtrace stopped") ||
           g_str_has_prefix(line, "(More stack frames follow") ||
           g_str_has_prefix(line, "Cannot access memory") || g_str_has_prefix(line, "eu-stack: ");
}

static void read_line(Reader *reader, char *line)
{
    /* Indentation, mail quoting and the prompt. */
    line += strspn(line, " \t>");
    skip(&line, "(gdb)");
    if (!*line || read_heading(reader, line) || read_frame(reader, line) || !reader->stack)
        return;
    if (says_cut(line)) {
        reader->stack->cut = TRUE;
        reader->wants_name = reader->wants_place = FALSE;
    }
    if (!reader->wants_name && !reader->wants_place)
        return;
    Frame *frame = &reader->stack->frames[reader->stack->depth_frames - 1];
    if (reader->wants_name)
        read_gdb_frame(reader, frame, line);
    else if (reader->from_elfutils)
        reader->wants_place = !read_source(frame, line) && line[0] == '['; /* a build id */
    else
        reader->wants_place = !read_place(frame, line);
}

gboolean dump_read(FILE *input, const char *name, StackGroups *stacks, GError **error)
{
    g_autoptr(Lines) lines = lines_new(input, name);
    GError *failure = NULL;
    Reader reader = {.stacks = stacks};
    for (char *line; (line = lines_next(lines, &failure));)
        read_line(&reader, line);
    end_thread(&reader);
    if (failure) {
        g_propagate_error(error, failure);
        return FALSE;
    }
    return reader.frames > 0 ||
           error_set(error, ERROR_FAILED,
                     "%s holds no stack frames; expected the output of pstack, eu-stack or gdb's "
                     "'thread apply all bt'",
                     name);
}
