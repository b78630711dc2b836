#include "collect/watch/session.h"

#include "base/clock.h"
#include "base/embedded.h"
#include "base/interrupt.h"
#include "collect/watch/packet.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define TICK_MS 50
#define PATIENCE_TICKS (10 * 1000 / TICK_MS)
#define SYMBOLS_PATIENCE_TICKS (60 * 1000 / TICK_MS)
#define GUARD_PATIENCE_NS (10 * NS_PER_S)

/* gdb's descriptors. It opens them again through /proc, so nothing is ever put in a file system,
 * and there is no socket that another user could reach. */
#define GDB_FD_GUARD 3
#define GDB_FD_SCRIPT 4
#define GDB_FD_PYTHON 5
#define GDB_PATH(fd) "/proc/self/fd/" G_STRINGIFY(fd)

EMBEDDED(whylock_gdb);
EMBEDDED(lockname_py);

struct Session {
    GuardBoard *board;
    GPid guard, gdb;
    int to_gdb, from_gdb;
    GString *input, *console;
    MiRecord *stop; /* seen, and not yet handed out */
    guint64 token;
    int patience_ticks; /* counted rather than timed, so that our own suspension is no hang */
    const char *demise; /* what became of gdb; NULL while it can be asked */
};

static gboolean cannot_start(const char *what, GError **error)
{
    return error_set(error, ERROR_FAILED, "cannot make %s for gdb: %s", what, g_strerror(errno));
}

/* Out of reach of the terminal's Ctrl-C and Ctrl-Z. */
static void set_up_guard(G_GNUC_UNUSED gpointer unused)
{
    setsid();
}

static void set_up_gdb(G_GNUC_UNUSED gpointer unused)
{
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(STDOUT_FILENO, STDERR_FILENO);
}

static gboolean start_guard(Session *session, int terminal, int pidfd, GError **error,
                            const GuardBoard *settings)
{
    int memory = memfd_create("whylock-board", MFD_CLOEXEC);
    void *board =
        ftruncate(memory, sizeof(GuardBoard)) == 0
            ? mmap(NULL, sizeof(GuardBoard), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0)
            : MAP_FAILED;
    gboolean started = board != MAP_FAILED || cannot_start("shared memory", error);
    if (started) {
        session->board = memcpy(board, settings, offsetof(GuardBoard, hit));
        const char *argv[] = {"/proc/self/exe", GUARD_NAME, "__guard", NULL};
        const int ours[] = {terminal, memory, pidfd};
        const int theirs[] = {GUARD_FD_GDB, GUARD_FD_BOARD, GUARD_FD_PIDFD};
        started = g_spawn_async_with_pipes_and_fds(
            NULL, argv, NULL,
            G_SPAWN_FILE_AND_ARGV_ZERO | G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDOUT_TO_DEV_NULL,
            set_up_guard, NULL, -1, -1, -1, ours, theirs, G_N_ELEMENTS(ours), &session->guard, NULL,
            NULL, NULL, error);
    }
    close(memory);
    return started;
}

static int memory_file(const char *text, gsize bytes)
{
    int fd = memfd_create("whylock-script", MFD_CLOEXEC);
    if (fd < 0 || write(fd, text, bytes) == (ssize_t)bytes)
        return fd;
    close(fd);
    return -1;
}

static char *debug_directories(int pid, const SymbolsOptions *options)
{
    GString *command = g_string_new("set debug-file-directory ");
    for (char **dir = options ? options->debug_dirs : NULL; dir && *dir; dir++)
        g_string_append_printf(command, "%s:", *dir);
    g_string_append_printf(command, "/usr/lib/debug:/proc/%d/root/usr/lib/debug", pid);
    return g_string_free(command, FALSE);
}

static gboolean start_gdb(Session *session, int terminal, const SymbolsOptions *options,
                          GError **error)
{
    g_autofree char *directories = debug_directories(session->board->pid, options);
    gboolean debuginfod = options && options->debuginfod;
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "LANGUAGE", "C", TRUE);
    if (!debuginfod)
        environment = g_environ_unsetenv(environment, "DEBUGINFOD_URLS");
    const char *script = GDB_PATH(GDB_FD_SCRIPT);
    const char *fetch = debuginfod ? "set debuginfod enabled on" : "set debuginfod enabled off";
    const char *argv[] = {"gdb", "-nx", "-q",  "--interpreter=mi3", "-x", script,
                          "-ex", fetch, "-ex", directories,         NULL};
    const int ours[] = {terminal, memory_file(embedded_whylock_gdb, embedded_whylock_gdb_bytes),
                        memory_file(embedded_lockname_py, embedded_lockname_py_bytes)};
    const int theirs[] = {GDB_FD_GUARD, GDB_FD_SCRIPT, GDB_FD_PYTHON};
    gboolean started = (ours[1] >= 0 && ours[2] >= 0) || cannot_start("a script", error);
    if (started)
        started = g_spawn_async_with_pipes_and_fds(
            NULL, argv, (const char **)environment, G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD,
            set_up_gdb, NULL, -1, -1, -1, ours, theirs, G_N_ELEMENTS(ours), &session->gdb,
            &session->to_gdb, &session->from_gdb, NULL, error);
    close(ours[1]);
    close(ours[2]);
    return started;
}

static gboolean connect_gdb(Session *session, GError **error)
{
    static const char *const commands[] = {
        "-gdb-set mi-async on",      "-gdb-set architecture i386:x86-64",
        "-gdb-set language c++",     "-gdb-set breakpoint always-inserted on",
        "-gdb-set remotetimeout 30", ("-target-select remote " GDB_PATH(GDB_FD_GUARD)),
    };
    for (guint i = 0; i < G_N_ELEMENTS(commands); i++) {
        g_autoptr(MiRecord) result = session_ask(session, error, "%s", commands[i]);
        if (!result)
            return FALSE;
    }
    /* A gdb without Python still watches; it only cannot name locks. */
    mi_free(session_ask(session, NULL,
                        "-interpreter-exec console \"python exec(open('%s').read())\"",
                        GDB_PATH(GDB_FD_PYTHON)));
    return TRUE;
}

Session *session_start(int pid, int pidfd, int watchpoints, gint64 max_pause_ns,
                       const SymbolsOptions *options, GError **error)
{
    int master, slave;
    struct termios raw = {.c_cflag = CREAD | B38400};
    cfmakeraw(&raw);
    if (openpty(&master, &slave, NULL, &raw, NULL) != 0) {
        cannot_start("a pseudo-terminal", error);
        return NULL;
    }
    g_autoptr(Session) session = g_new0(Session, 1);
    session->input = g_string_new(NULL);
    session->console = g_string_new(NULL);
    session->patience_ticks = PATIENCE_TICKS;
    const GuardBoard settings = {
        .pid = pid, .watchpoints = watchpoints, .max_pause_ns = max_pause_ns};
    gboolean started = start_guard(session, master, pidfd, error, &settings) &&
                       start_gdb(session, slave, options, error);
    close(master);
    close(slave);
    return started && connect_gdb(session, error) ? g_steal_pointer(&session) : NULL;
}

static gboolean await_guard(GPid guard, GError **error)
{
    for (gint64 end_ns = clock_now_ns() + GUARD_PATIENCE_NS; clock_now_ns() < end_ns;
         g_usleep(1000)) {
        int status = 0;
        if (waitpid(guard, &status, WNOHANG | WUNTRACED) == 0)
            continue;
        if (!WIFSTOPPED(status))
            return status == 0 ||
                   error_set(error, ERROR_FAILED,
                             "the guard died; check that the target is still running");
        kill(guard, SIGCONT);
    }
    return error_set(error, ERROR_FAILED,
                     "the guard (pid %d) stays attached until a thread of the target comes out of "
                     "the kernel; leave it running",
                     guard);
}

gboolean session_end(Session *session, GError **error)
{
    if (session->gdb) {
        /* gdb holds nothing of the target's, so this is as safe as asking, and cannot hang. */
        kill(-session->gdb, SIGKILL);
        waitpid(session->gdb, NULL, 0);
        close(session->to_gdb);
        close(session->from_gdb);
        session->gdb = 0;
    }
    GPid guard = session->guard;
    session->guard = 0;
    return !guard || await_guard(guard, error);
}

void session_free(Session *session)
{
    if (!session)
        return;
    session_end(session, NULL);
    if (session->board)
        munmap(session->board, sizeof(GuardBoard));
    g_string_free(session->input, TRUE);
    g_string_free(session->console, TRUE);
    mi_free(session->stop);
    g_free(session);
}

static gboolean give_up(Session *session, const char *how, GError **error)
{
    session->demise = how;
    return error_set(error, ERROR_FAILED, "gdb %s; use --watch perf, or see 'whylock doctor'", how);
}

/* Waits for more of gdb's output, for one tick at most. */
static gboolean receive(Session *session, int *ticks_left, GError **error)
{
    if (interrupt_pending())
        return error_set(error, ERROR_GONE, "interrupted");
    if (poll(&(struct pollfd){.fd = session->from_gdb, .events = POLLIN}, 1, TICK_MS) <= 0)
        return --*ticks_left > 0 || give_up(session, "stopped answering", error);
    return packet_read(session->from_gdb, session->input) ||
           give_up(session, "quit unexpectedly", error);
}

/* Goes through the whole lines at hand, up to the result of the last command if that is there. */
static MiRecord *take_result(Session *session)
{
    for (char *end; (end = memchr(session->input->str, '\n', session->input->len));) {
        *end = '\0';
        g_autoptr(MiRecord) record = mi_parse(session->input->str);
        g_string_erase(session->input, 0, end - session->input->str + 1);
        if (!record)
            continue;
        if (record->kind == MI_RESULT && record->token == session->token)
            return g_steal_pointer(&record);
        if (record->kind == MI_CONSOLE)
            g_string_append(session->console, record->text);
        if (record->kind == MI_EXEC && g_str_equal(record->text, "stopped")) {
            mi_free(session->stop);
            session->stop = g_steal_pointer(&record);
        }
    }
    return NULL;
}

MiRecord *session_ask(Session *session, GError **error, const char *format, ...)
{
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "%" G_GUINT64_FORMAT, ++session->token);
    va_list args;
    va_start(args, format);
    g_string_append_vprintf(line, format, args);
    va_end(args);
    g_string_append_c(line, '\n');
    g_string_truncate(session->console, 0);
    if (session->demise || write(session->to_gdb, line->str, line->len) != (ssize_t)line->len) {
        give_up(session, session->demise ? session->demise : "quit unexpectedly", error);
        return NULL;
    }
    g_autoptr(MiRecord) result = NULL;
    for (int ticks_left = session->patience_ticks; !(result = take_result(session));)
        if (!receive(session, &ticks_left, error))
            return NULL;
    if (!g_str_equal(result->text, "error"))
        return g_steal_pointer(&result);
    const char *message = mi_string(result->results, "msg");
    g_autofree char *flat =
        g_strdelimit(g_strdup(message ? message : "no reason given"), "\n", ' ');
    error_set(error, ERROR_FAILED, "gdb failed: %s", g_strstrip(flat));
    return NULL;
}

MiRecord *session_continue(Session *session, gint64 timeout_ns, GError **error)
{
    g_clear_pointer(&session->stop, mi_free);
    g_autoptr(MiRecord) running = session_ask(session, error, "-exec-continue");
    if (!running)
        return NULL;
    gint64 end_ns = clock_now_ns() + timeout_ns;
    int ticks_left = session->patience_ticks + (int)(timeout_ns / NS_PER_MS / TICK_MS);
    for (mi_free(take_result(session)); !session->stop; mi_free(take_result(session))) {
        if (clock_now_ns() > end_ns) {
            end_ns = G_MAXINT64;
            g_autoptr(MiRecord) result = session_ask(session, error, "-exec-interrupt");
            if (!result)
                return NULL;
        } else if (!receive(session, &ticks_left, error)) {
            return NULL;
        }
    }
    return g_steal_pointer(&session->stop);
}

const GuardBoard *session_board(const Session *session)
{
    return session->board;
}

void session_be_patient(Session *session, gboolean patient)
{
    session->patience_ticks = patient ? SYMBOLS_PATIENCE_TICKS : PATIENCE_TICKS;
}

const char *session_console(const Session *session)
{
    return session->console->str;
}
