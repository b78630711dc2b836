#include "collect/stap/process.h"

#include "base/clock.h"
#include "base/embedded.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "collect/stap/messages.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_MESSAGE_BYTES (256 * 1024)
#define BATCH_TALLIES 64 /* as in the script */
#define CONTACT_PATIENCE_NS (30 * NS_PER_S)
#define STOP_PATIENCE_NS (30 * NS_PER_S)
#define DEFAULT_BUFFER_MIB 4 /* for each CPU */
#define MEBIBYTE (1024 * 1024)

EMBEDDED(whylock_stp);

enum {
    PIPE_OUTPUT,
    PIPE_MESSAGES,
    PIPE_COUNT,
};

struct StapProcess {
    GPid pid;                        /* 0 once it is reaped */
    struct pollfd pipes[PIPE_COUNT]; /* -1 after their end */
    StapOutput *output;
    GString *messages;
    char *directory;      /* private: stap leaves the module there if it can't use its cache */
    GString *module_path; /* as stap prints it */
    gboolean compiled;    /* the process is then staprun, no longer stap */
};

/* In a session of its own, the child does not get the Ctrl-C that only ends whylock's current step.
 * staprun unloads its module if whylock is killed. */
static void prepare_child(G_GNUC_UNUSED gpointer unused)
{
    setsid();
    signal(SIGPIPE, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
}

static gboolean spawn(StapProcess *process, const char *const *arguments, int input, GError **error)
{
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "LC_ALL", "C", TRUE);
    /* With these, stap would look for kernel debuginfo over the network. */
    environment = g_environ_unsetenv(environment, "DEBUGINFOD_URLS");
    g_autoptr(GError) failure = NULL;
    g_spawn_async_with_pipes_and_fds(
        process->compiled ? "/" : process->directory, arguments, (const char *const *)environment,
        G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, prepare_child, NULL, input, -1, -1, NULL,
        NULL, 0, &process->pid, NULL, &process->pipes[PIPE_OUTPUT].fd,
        &process->pipes[PIPE_MESSAGES].fd, &failure);
    if (g_error_matches(failure, G_SPAWN_ERROR, G_SPAWN_ERROR_NOENT))
        return error_set(error, ERROR_UNSUPPORTED,
                         "cannot run %s: it is not on PATH; install systemtap and the running "
                         "kernel's headers, or use --tracer bpf or perf",
                         arguments[0]);
    if (g_error_matches(failure, G_SPAWN_ERROR, G_SPAWN_ERROR_ACCES))
        return error_set(error, ERROR_DENIED, "cannot run %s: not permitted; run with sudo",
                         arguments[0]);
    return !failure ||
           error_set(error, ERROR_FAILED, "cannot run %s: %s", arguments[0], failure->message);
}

/* Returns whether a pipe is still open. */
static gboolean read_pipes(StapProcess *process, int timeout_ms)
{
    struct pollfd *pipes = process->pipes;
    if (pipes[PIPE_OUTPUT].fd < 0 && pipes[PIPE_MESSAGES].fd < 0)
        return FALSE;
    if (poll(pipes, PIPE_COUNT, timeout_ms) <= 0)
        return TRUE;
    for (guint i = 0; i < PIPE_COUNT; i++) {
        if (!pipes[i].revents)
            continue;
        char bytes[65536];
        ssize_t count = read(pipes[i].fd, bytes, sizeof bytes);
        if (count == 0 || (count < 0 && errno != EINTR)) {
            close(pipes[i].fd);
            pipes[i].fd = -1;
        } else if (count > 0 && i == PIPE_OUTPUT && !process->compiled) {
            g_string_append_len(process->module_path, bytes, count);
        } else if (count > 0 && i == PIPE_OUTPUT) {
            stapoutput_feed(process->output, bytes, count);
        } else if (count > 0) {
            /* The cause of a failure comes first, and the verdict last. */
            if (process->messages->len > MAX_MESSAGE_BYTES)
                g_string_truncate(process->messages, MAX_MESSAGE_BYTES / 2);
            g_string_append_len(process->messages, bytes, count);
        }
    }
    return TRUE;
}

/* Returns whether it exited with status 0. */
static gboolean reap(StapProcess *process)
{
    int status = -1;
    while (waitpid(process->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    process->pid = 0;
    return status == 0;
}

void stapprocess_stop(StapProcess *process)
{
    if (!process->pid)
        return;
    /* stap may have a compiler to stop too. staprun's helper has to live, to unload the module. */
    kill(process->compiled ? process->pid : -process->pid, SIGTERM);
    gint64 deadline_ns = clock_now_ns() + STOP_PATIENCE_NS;
    while (read_pipes(process, 100))
        if (clock_now_ns() > deadline_ns) {
            kill(-process->pid, SIGKILL);
            break;
        }
    reap(process);
}

static void remove_directory(StapProcess *process)
{
    g_autoptr(GDir) entries = process->directory ? g_dir_open(process->directory, 0, NULL) : NULL;
    if (!entries)
        return;
    for (const char *name; (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(process->directory, name, NULL);
        unlink(path);
    }
    rmdir(process->directory);
}

void stapprocess_free(StapProcess *process)
{
    if (!process)
        return;
    stapprocess_stop(process);
    for (guint i = 0; i < PIPE_COUNT; i++)
        if (process->pipes[i].fd >= 0)
            close(process->pipes[i].fd);
    remove_directory(process);
    g_free(process->directory);
    g_string_free(process->module_path, TRUE);
    g_string_free(process->messages, TRUE);
    g_free(process);
}

static gboolean explain(StapProcess *process, GError **error)
{
    struct utsname system;
    uname(&system);
    stapprocess_stop(process);
    stapmessages_explain(process->messages->str, system.release, error);
    if (!g_file_test("/proc/modules", G_FILE_TEST_EXISTS))
        g_prefix_error(error, "this kernel can't load modules; use --tracer bpf or perf\n");
    return FALSE;
}

gboolean stapprocess_read(StapProcess *process, int timeout_ms, GError **error)
{
    return read_pipes(process, timeout_ms) || explain(process, error);
}

/* stap's cache goes by the script, the -D options, and the executable of any process named with
 * -x. So stap only compiles, always in the same way, and it is staprun that gets the pid. */
static gboolean compile(StapProcess *process, ProgressFunc progress, GError **error)
{
    const char *const arguments[] = {
        "stap", "-v", "-p4", "-DMAXACTION=200000", "-DMAXSKIPPED=1000000000", "-DMAXTRYLOCK=1000",
        "-",    NULL,
    };
    int script = memfd_create("whylock.stp", MFD_CLOEXEC);
    gboolean started =
        script >= 0 && pwrite(script, embedded_whylock_stp, embedded_whylock_stp_bytes, 0) > 0
            ? spawn(process, arguments, script, error)
            : error_set(error, ERROR_FAILED, "cannot hand stap its script: %s", g_strerror(errno));
    if (script >= 0)
        close(script);
    if (!started)
        return FALSE;
    for (gint64 began_ns = clock_now_ns(); read_pipes(process, 500);) {
        if (interrupt_pending())
            return error_set(error, ERROR_FAILED, "interrupted before SystemTap was ready");
        progress_say(progress, "%s (%d s)", stapmessages_stage(process->messages->str),
                     (int)((clock_now_ns() - began_ns) / NS_PER_S));
    }
    process->compiled = reap(process);
    return process->compiled || explain(process, error);
}

static gboolean load(StapProcess *process, int pid, gsize buffer_bytes, GError **error)
{
    g_autofree char *path =
        g_canonicalize_filename(g_strchomp(process->module_path->str), process->directory);
    g_autoptr(GPtrArray) arguments = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(arguments, g_strdup("staprun"));
    g_ptr_array_add(arguments, g_strdup("-R")); /* a name of its own, beside another whylock's */
    if (pid)
        g_ptr_array_add(arguments, g_strdup_printf("-x%d", pid));
    gsize mebibytes = buffer_bytes ? CLAMP(buffer_bytes / MEBIBYTE, 1, 4095) : DEFAULT_BUFFER_MIB;
    g_ptr_array_add(arguments, g_strdup_printf("-b%zu", mebibytes));
    g_ptr_array_add(arguments, g_steal_pointer(&path));
    g_ptr_array_add(arguments, g_strdup("driven=1"));
    g_ptr_array_add(arguments, NULL);
    g_string_truncate(process->messages, 0);
    if (!spawn(process, (const char *const *)arguments->pdata, -1, error))
        return FALSE;
    while (!process->output->module) {
        if (interrupt_pending())
            return error_set(error, ERROR_FAILED, "interrupted before SystemTap was ready");
        if (!stapprocess_read(process, 500, error))
            return FALSE;
    }
    return TRUE;
}

StapProcess *stapprocess_start(int pid, gsize buffer_bytes, StapOutput *output,
                               ProgressFunc progress, GError **error)
{
    g_autoptr(StapProcess) process = g_new0(StapProcess, 1);
    process->output = output;
    process->messages = g_string_new(NULL);
    process->module_path = g_string_new(NULL);
    for (guint i = 0; i < PIPE_COUNT; i++)
        process->pipes[i] = (struct pollfd){.fd = -1, .events = POLLIN};
    process->directory = g_dir_make_tmp("whylock-stap-XXXXXX", error);
    if (!process->directory || !compile(process, progress, error))
        return NULL;
    progress_say(progress, "loading the SystemTap module");
    if (!load(process, pid, buffer_bytes, error))
        return NULL;
    remove_directory(process);
    return g_steal_pointer(&process);
}

/* Reads or writes one of the script's files once. Their probes don't run until just after "ready",
 * and can be skipped like any other: a write then gives 0, and a read EIO. */
static ssize_t transfer(StapProcess *process, const char *name, int mode, char *text, gsize bytes,
                        GError **error)
{
    g_autofree char *path =
        g_build_filename("/proc/systemtap", process->output->module, name, NULL);
    for (gint64 deadline_ns = clock_now_ns() + CONTACT_PATIENCE_NS;;) {
        int fd = open(path, mode | O_CLOEXEC);
        ssize_t count = -1;
        if (fd >= 0)
            count = mode == O_WRONLY ? write(fd, text, bytes) : read(fd, text, bytes);
        int number = count < 0 ? errno : EBUSY;
        if (fd >= 0)
            close(fd);
        if (count > 0 || (count == 0 && mode == O_RDONLY))
            return count;
        if (clock_now_ns() > deadline_ns) {
            error_set(error, error_code_of_errno(number),
                      "cannot steer SystemTap through %s: %s; use --tracer bpf or perf", path,
                      g_strerror(number));
            return -1;
        }
        if (!stapprocess_read(process, 1, error))
            return -1;
    }
}

gboolean stapprocess_command(StapProcess *process, GError **error, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *command = g_strdup_vprintf(format, args);
    va_end(args);
    return transfer(process, "control", O_WRONLY, command, strlen(command), error) > 0;
}

gboolean stapprocess_read_tallies(StapProcess *process, guint batches, GError **error)
{
    for (guint lines = BATCH_TALLIES; lines == BATCH_TALLIES && batches > 0; batches--) {
        char text[8192];
        ssize_t count = transfer(process, "tallies", O_RDONLY, text, sizeof text - 1, error);
        if (count < 0)
            return FALSE;
        text[count] = '\0';
        lines = 0;
        for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line; lines++)
            stapoutput_line(process->output, line);
    }
    return TRUE;
}

const char *stapprocess_messages(const StapProcess *process)
{
    return process->messages->str;
}
