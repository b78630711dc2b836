#include "store/saved.h"

#include "base/error.h"
#include "store/capture_file.h"
#include "store/report_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_BYTES ((gsize)SAVED_MAX_MIB << 20)
#define BOM "\xef\xbb\xbf"

static gboolean explain_syntax(const char *name, const char *text, gsize bytes,
                               const json_error_t *syntax, GError **error)
{
    gsize start = 0;
    while (start < bytes && g_ascii_isspace(text[start]))
        start++;
    if (start == bytes)
        return error_set(error, ERROR_FAILED, "%s is empty", name);
    if (text[start] != '{')
        return error_set(error, ERROR_FAILED,
                         "%s is not a JSON report in UTF-8; save one with 'whylock -o FILE.json'",
                         name);
    /* A cut may fall within a token, which jansson then calls invalid. */
    if (json_error_code(syntax) == json_error_premature_end_of_input ||
        ((gsize)syntax->position >= bytes && text[bytes - 1] != '}' &&
         json_error_code(syntax) != json_error_end_of_input_expected))
        return error_set(error, ERROR_FAILED, "%s is truncated: it ends at line %d, unfinished",
                         name, syntax->line);
    return error_set(error, ERROR_FAILED, "%s is not valid JSON: line %d: %s", name, syntax->line,
                     syntax->text);
}

void saved_clear(Saved *saved)
{
    g_clear_pointer(&saved->report, report_free);
    g_clear_pointer(&saved->capture, capture_free);
}

gboolean saved_parse(const char *name, const char *text, gsize bytes, Saved *saved, GError **error)
{
    if (bytes >= strlen(BOM) && memcmp(text, BOM, strlen(BOM)) == 0) {
        text += strlen(BOM);
        bytes -= strlen(BOM);
    }
    json_error_t syntax;
    json_auto_t *document = json_loadb(text, bytes, JSON_REJECT_DUPLICATES, &syntax);
    if (!document)
        return explain_syntax(name, text, bytes, &syntax, error);
    if (capture_file_matches(document))
        saved->capture = capture_file_read(name, document, error);
    else
        saved->report = report_reader_read(name, document, error);
    return saved->capture || saved->report;
}

/* Returns an errno, EFBIG for input past the limit. */
static int read_all(int fd, GString *text)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && (gsize)status.st_size > MAX_BYTES)
        return EFBIG;
    char block[1 << 16];
    for (gssize bytes; (bytes = read(fd, block, sizeof block)) != 0;) {
        if (bytes < 0)
            return errno;
        if (text->len + bytes > MAX_BYTES)
            return EFBIG;
        g_string_append_len(text, block, bytes);
    }
    return 0;
}

gboolean saved_load(const char *path, Saved *saved, GError **error)
{
    gboolean is_stdin = g_str_equal(path, "-");
    const char *name = is_stdin ? "stdin" : path;
    g_autoptr(GString) text = g_string_new(NULL);
    int fd = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    int number = fd < 0 ? errno : read_all(fd, text);
    if (fd >= 0 && !is_stdin)
        close(fd);
    if (number == EFBIG)
        error_set(error, ERROR_FAILED, "%s is larger than the %d MiB that a report may be", name,
                  SAVED_MAX_MIB);
    else if (number)
        error_set(error, error_code_of_errno(number), "cannot read %s: %s", name,
                  g_strerror(number));
    return !number && saved_parse(name, text->str, text->len, saved, error);
}
