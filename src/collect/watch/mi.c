#include "collect/watch/mi.h"

#define MAX_DEPTH 64

static json_t *parse_value(const char **at, int depth);

static gboolean take(const char **at, char expected)
{
    if (**at != expected)
        return FALSE;
    ++*at;
    return TRUE;
}

static char *parse_name(const char **at)
{
    const char *start = *at;
    while (g_ascii_isalnum(**at) || **at == '-' || **at == '_')
        ++*at;
    return *at > start ? g_strndup(start, *at - start) : NULL;
}

/* What follows a backslash. It is not the end of the line. */
static char parse_escape(const char **at)
{
    static const char letters[] = "abefnrtv", meanings[] = "\a\b\033\f\n\r\t\v";
    int value = 0, digits = 0;
    for (; digits < 3 && **at >= '0' && **at <= '7'; digits++)
        value = value * 8 + *(*at)++ - '0';
    if (digits)
        return (char)value;
    char escaped = *(*at)++;
    const char *letter = strchr(letters, escaped);
    return letter ? meanings[letter - letters] : escaped;
}

static char *parse_string(const char **at)
{
    if (!take(at, '"'))
        return NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    while (!take(at, '"')) {
        gboolean escaped = take(at, '\\');
        if (!**at)
            return NULL;
        char byte = escaped ? parse_escape(at) : *(*at)++;
        g_string_append_c(text, byte);
    }
    return g_string_free(g_steal_pointer(&text), FALSE);
}

/* `name=value`, or in a list also a bare value. */
static gboolean parse_member(const char **at, int depth, json_t *container)
{
    g_autofree char *name = parse_name(at);
    if (name ? !take(at, '=') : json_is_object(container))
        return FALSE;
    json_t *value = parse_value(at, depth);
    if (!value)
        return FALSE;
    return (json_is_object(container) ? json_object_set_new(container, name, value)
                                      : json_array_append_new(container, value)) == 0;
}

static json_t *parse_members(const char **at, int depth, json_t *container, char end)
{
    if (take(at, end))
        return container;
    while (depth < MAX_DEPTH && parse_member(at, depth + 1, container)) {
        if (take(at, end))
            return container;
        if (!take(at, ','))
            break;
    }
    json_decref(container);
    return NULL;
}

static json_t *parse_value(const char **at, int depth)
{
    if (take(at, '['))
        return parse_members(at, depth, json_array(), ']');
    /* gdb prints a breakpoint's script as a tuple of bare strings. */
    if (take(at, '{'))
        return parse_members(at, depth, **at == '"' ? json_array() : json_object(), '}');
    g_autofree char *text = parse_string(at);
    return text ? json_string_nocheck(text) : NULL;
}

MiRecord *mi_parse(const char *line)
{
    g_autoptr(MiRecord) record = g_new0(MiRecord, 1);
    record->results = json_object();
    const char *at = line;
    while (g_ascii_isdigit(*at))
        record->token = record->token * 10 + (*at++ - '0');
    if (!*at || !strchr("^*+=~@&", *at))
        return NULL;
    record->kind = (MiKind)*at++;
    gboolean stream = strchr("~@&", record->kind) != NULL;
    record->text = stream ? parse_string(&at) : parse_name(&at);
    if (!record->text)
        return NULL;
    while (!stream && take(&at, ','))
        if (!parse_member(&at, 0, record->results))
            return NULL;
    return at[strspn(at, "\r\n")] ? NULL : g_steal_pointer(&record);
}

void mi_free(MiRecord *record)
{
    if (!record)
        return;
    g_free(record->text);
    json_decref(record->results);
    g_free(record);
}

const char *mi_string(const json_t *tuple, const char *name)
{
    return json_string_value(json_object_get(tuple, name));
}
