#include "symbols/demangle.h"

#include "base/intern.h"

#include <libiberty/demangle.h>
#include <stdlib.h>

#define ANONYMOUS "(anonymous namespace)"
#define RUST_HASH_DIGITS 16

static gboolean is_word(char c)
{
    return g_ascii_isalnum(c) || c == '_' || c == '$' || (c & 0x80);
}

static gboolean starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static gboolean starts_word(const char *text, const char *word)
{
    return starts(text, word) && !is_word(text[strlen(word)]);
}

/* The length of what follows the word "operator". */
static gsize operator_length(const char *text)
{
    static const char *const signs[] = {
        "<=>", "<<=", ">>=", "->*", "()", "[]", "<<", ">>", "<=", ">=", "==", "!=", "&&",
        "||",  "++",  "--",  "->",  "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^="};
    for (gsize i = 0; i < G_N_ELEMENTS(signs); i++)
        if (starts(text, signs[i]))
            return strlen(signs[i]);
    if (*text == ' ') /* new, delete, or a conversion */
        return strcspn(text, "(<");
    return *text && strchr("+-*/%&|^~!=<>,", *text);
}

/* Past the bracket that closes the one at `text`, or at the end. */
static const char *skip_group(const char *text)
{
    int round = 0, other = 0;
    const char *at = text;
    do {
        if (at > text && !is_word(at[-1]) && starts_word(at, "operator") && at[8] != ' ') {
            at += 8 + operator_length(at + 8);
            continue;
        }
        if (*at == '(' || *at == ')')
            round += *at == '(' ? 1 : -1;
        else if (round == 0 && strchr("<[{", *at))
            other++;
        else if (round == 0 && strchr(">]}", *at) && !(*at == '>' && at[-1] == '-'))
            other--;
        at++;
    } while (*at && (round > 0 || other > 0));
    return at;
}

static const char *skip_qualifiers(const char *at)
{
    for (;;) {
        if (starts_word(at, " const"))
            at += strlen(" const");
        else if (starts_word(at, " volatile"))
            at += strlen(" volatile");
        else if (starts(at, " &"))
            at += strspn(at, " &");
        else
            return at;
    }
}

/* Rust's `<&mut Type<T> as Trait>` becomes `Type`. */
static void append_self_type(GString *out, const char *at, const char *end)
{
    for (;;) {
        if (*at == '<' || *at == '&' || *at == '*')
            at++;
        else if (starts(at, "mut ") || starts(at, "dyn ") || starts(at, "const "))
            at = strchr(at, ' ') + 1;
        else
            break;
    }
    while (at < end - 1 && !starts(at, " as ")) {
        if (*at == '<')
            at = skip_group(at);
        else
            g_string_append_c(out, *at++);
    }
}

/* `{lambda(int)#1}` becomes `{lambda#1}`. */
static void append_braces(GString *out, const char *at, const char *end)
{
    while (at < end) {
        if (*at == '(' || *at == '<')
            at = skip_group(at);
        else
            g_string_append_c(out, *at++);
    }
}

/* Takes the bracketed group at `at`, and returns what follows it. */
static const char *take_group(GString *out, const char *at)
{
    const char *end = skip_group(at);
    gboolean after_scope = out->len >= 2 && starts(out->str + out->len - 2, "::");
    if (*at == '{')
        append_braces(out, at, end);
    else if (starts(at, ANONYMOUS "::"))
        return end + 2;
    else if (starts(at, "<lambda"))
        g_string_append(out, "{lambda}");
    else if (*at == '<' && out->len == 0 && starts(end, "::"))
        append_self_type(out, at, end);
    else if (out->len == 0 || out->str[out->len - 1] == '.') /* "[unknown]", Go's "main.(*T)" */
        g_string_append_len(out, at, end - at);
    else if (after_scope) /* Rust's `::<T>` and `::<impl Trait>` */
        g_string_truncate(out, out->len - 2);
    return *at == '(' ? skip_qualifiers(end) : end;
}

static void shorten(GString *out, const char *text)
{
    const char *last_bracket = strrchr(text, '(');
    for (const char *at = text; *at;) {
        if ((at == text || !is_word(at[-1])) && starts_word(at, "operator")) {
            gsize length = 8 + operator_length(at + 8);
            g_string_append_len(out, at, (gssize)length);
            at += length;
        } else if (strchr("(<[{", *at)) {
            at = take_group(out, at);
        } else if (*at == ' ' && last_bracket && at < last_bracket) {
            at += strspn(at, " *&");
            if (is_word(*at) || starts(at, ANONYMOUS)) /* what came before was a return type */
                g_string_truncate(out, 0);
        } else {
            g_string_append_c(out, *at++);
        }
    }
    g_string_truncate(out, strlen(g_strchomp(out->str)));
}

/* Compilers mark the copies and parts of a function with these, and number local statics. */
static void drop_clone_suffixes(char *name)
{
    static const char *const marks[] = {"cold", "part",       "isra",   "constprop", "lto_priv",
                                        "llvm", "localalias", "__uniq", "abi0",      NULL};
    for (char *dot; (dot = strrchr(name, '.')) && dot > name && dot[1]; *dot = '\0')
        if (dot[1 + strspn(dot + 1, "0123456789")] && !g_strv_contains(marks, dot + 1))
            return;
}

static void drop_rust_hash(GString *name)
{
    const gsize length = strlen("::h") + RUST_HASH_DIGITS;
    if (name->len <= length)
        return;
    const char *tail = name->str + name->len - length;
    if (starts(tail, "::h") && strspn(tail + 3, "0123456789abcdef") == RUST_HASH_DIGITS)
        g_string_truncate(name, name->len - length);
}

char *demangle_copy(const char *symbol)
{
    if (!symbol || !*symbol)
        return g_strdup(symbol);
    g_autofree char *bare = g_strndup(symbol, 1 + strcspn(symbol + 1, "@"));
    drop_clone_suffixes(bare);
    char *demangled = cplus_demangle(bare, DMGL_AUTO);
    g_autoptr(GString) name = g_string_new(NULL);
    shorten(name, demangled ? demangled : bare);
    free(demangled);
    drop_rust_hash(name);
    return g_strdup(name->len ? name->str : symbol);
}

const char *demangle_short(const char *symbol)
{
    g_autofree char *name = demangle_copy(symbol);
    return intern_text(name);
}
