#include "cli/output.h"

#include "base/error.h"
#include "report/units.h"

#include <errno.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

gboolean output_is_stdout(const char *path)
{
    return !path || g_str_equal(path, "-") || g_str_equal(path, "/dev/stdout");
}

/* A device or a pipe is written to, never replaced. */
static gboolean is_special(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode);
}

static gboolean cannot_write(const char *path, int number, GError **error)
{
    return error_set(error, error_code_of_errno(number), "cannot write %s: %s", path,
                     g_strerror(number));
}

gboolean output_check(const char *path, GError **error)
{
    if (output_is_stdout(path))
        return TRUE;
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return cannot_write(path, EISDIR, error);
    if (is_special(path))
        return access(path, W_OK) == 0 || cannot_write(path, errno, error);
    g_autofree char *trial = g_strconcat(path, ".XXXXXX", NULL);
    int fd = *path ? g_mkstemp(trial) : -1;
    if (fd < 0)
        return cannot_write(path, *path ? errno : ENOENT, error);
    unlink(trial);
    close(fd);
    return TRUE;
}

gboolean output_check_format(const char *path, const Format *format, GError **error)
{
    if (format->binary && output_is_stdout(path) && isatty(STDOUT_FILENO))
        return error_set(error, ERROR_USAGE, "%s is a binary format: give -o FILE", format->name);
    return TRUE;
}

static gboolean write_stream(FILE *stream, const GString *contents)
{
    return fwrite(contents->str, 1, contents->len, stream) == contents->len && fflush(stream) == 0;
}

gboolean output_write(const char *path, const GString *contents, GError **error)
{
    progress_say(output_progress(), "%s", "");
    if (output_is_stdout(path)) /* a reader that has seen enough, such as head, is no failure */
        return write_stream(stdout, contents) || errno == EPIPE ||
               cannot_write("to stdout", errno, error);
    if (!is_special(path))
        return g_file_set_contents(path, contents->str, contents->len, error);
    FILE *stream = fopen(path, "we");
    gboolean written =
        (stream && write_stream(stream, contents)) || cannot_write(path, errno, error);
    if (stream)
        fclose(stream);
    return written;
}

static gboolean is_terminal(int fd)
{
    return isatty(fd) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

void output_fit(const char *path, RenderOptions *options)
{
    if (!output_is_stdout(path) || !is_terminal(STDOUT_FILENO))
        return;
    const char *no_colour = g_getenv("NO_COLOR");
    options->colour = !no_colour || !*no_colour;
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
        options->width_columns = size.ws_col;
}

static void show_progress(const char *line)
{
    g_autoptr(GString) safe = g_string_new(ERASE_LINE);
    units_append_safe(safe, line);
    fputs(safe->str, stderr);
}

ProgressFunc output_progress(void)
{
    return is_terminal(STDERR_FILENO) ? show_progress : NULL;
}

void output_warn(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    g_autoptr(GString) safe =
        g_string_new(output_progress() ? ERASE_LINE "whylock: " : "whylock: ");
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        units_append_safe(safe, *line);
        g_string_append_c(safe, '\n');
    }
    fputs(safe->str, stderr);
}
