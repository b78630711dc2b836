#include "target/launch.h"

#include "base/clock.h"
#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define GRACE_NS (10 * NS_PER_S)
#define STATUS_NOT_RUN 127
#define CHILD_CHANNEL (STDERR_FILENO + 1)

struct Launch {
    int pid;
    int channel; /* a byte releases the child, which answers with an errno or by exec; then -1 */
    char *program;
    gboolean own_session, reaped;
    int status;
};

static void reset_signals(void)
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        /* What our own parent ignored, as nohup does, stays ignored. */
        if (sigaction(number, NULL, &action) == 0 &&
            (action.sa_handler != SIG_IGN || number == SIGPIPE))
            signal(number, SIG_DFL);
    }
}

/* Another user must not be able to type into our terminal, or to read what is typed there. */
static gboolean leave_terminal(void)
{
    static const char *const paths[] = {"/dev/null", "/proc/self/fd/1", "/proc/self/fd/2"};
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        int mode = fd == STDIN_FILENO ? O_RDONLY : O_WRONLY;
        if (isatty(fd) && dup2(open(paths[fd], mode | O_NOCTTY | O_CLOEXEC), fd) < 0)
            return FALSE;
    }
    return setsid() > 0;
}

static gboolean become(const struct passwd *account)
{
    closefrom(CHILD_CHANNEL + 1);
    return leave_terminal() && initgroups(account->pw_name, account->pw_gid) == 0 &&
           setgid(account->pw_gid) == 0 && setuid(account->pw_uid) == 0 &&
           g_setenv("HOME", account->pw_dir, TRUE) && g_setenv("USER", account->pw_name, TRUE) &&
           g_setenv("LOGNAME", account->pw_name, TRUE);
}

static void send_errno(int channel, int number)
{
    send(channel, &number, sizeof number, MSG_NOSIGNAL);
}

/* 0 when the other side has closed its end. */
static int receive_errno(int channel)
{
    int number = 0;
    TEMP_FAILURE_RETRY(recv(channel, &number, sizeof number, 0));
    return number;
}

G_GNUC_NORETURN static void run_child(int channel, char **argv, const struct passwd *account,
                                      gboolean stdout_to_stderr)
{
    if (stdout_to_stderr)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    if (account && channel != CHILD_CHANNEL)
        channel = dup3(channel, CHILD_CHANNEL, O_CLOEXEC);
    if (account && !become(account)) {
        send_errno(channel, errno);
        _exit(STATUS_NOT_RUN);
    }
    send_errno(channel, 0);
    char go;
    if (TEMP_FAILURE_RETRY(recv(channel, &go, 1, 0)) == 1) { /* or whylock is gone */
        execvp(argv[0], argv);
        send_errno(channel, errno);
    }
    _exit(STATUS_NOT_RUN);
}

static const struct passwd *find_account(const char *user)
{
    guint64 uid;
    const struct passwd *account = getpwnam(user);
    if (!account && g_ascii_string_to_unsigned(user, 10, 0, G_MAXUINT32, &uid, NULL))
        account = getpwuid(uid);
    return account;
}

Launch *launch_new(char **argv, const char *user, gboolean stdout_to_stderr, GError **error)
{
    const struct passwd *account = user ? find_account(user) : NULL;
    int ends[2];
    if (user && !account) {
        error_set(error, ERROR_FAILED, "--user: there is no user '%s'", user);
        return NULL;
    }
    if (account && account->pw_uid == geteuid())
        account = NULL;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        error_set(error, ERROR_FAILED, "cannot run '%s': %s", argv[0], g_strerror(errno));
        return NULL;
    }
    signal(SIGCHLD, SIG_DFL); /* inherited as ignored, it would discard the exit status */
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    int pid = fork(), failure = errno;
    if (pid == 0)
        reset_signals();
    sigprocmask(SIG_SETMASK, &before, NULL);
    close(ends[pid == 0 ? 0 : 1]);
    if (pid == 0)
        run_child(ends[1], argv, account, stdout_to_stderr);
    if (pid < 0) {
        close(ends[0]);
        error_set(error, ERROR_FAILED, "cannot run '%s': %s", argv[0], g_strerror(failure));
        return NULL;
    }

    Launch *launch = g_new(Launch, 1);
    *launch = (Launch){.pid = pid,
                       .channel = ends[0],
                       .program = g_strdup(argv[0]),
                       .own_session = account != NULL};
    failure = receive_errno(launch->channel);
    if (!failure)
        return launch;
    error_set(error, error_code_of_errno(failure), "cannot run '%s' as %s: %s", argv[0], user,
              failure == EPERM ? "not permitted; --user needs root" : g_strerror(failure));
    launch_finish(launch, -1);
    launch_free(launch);
    return NULL;
}

void launch_free(Launch *launch)
{
    if (!launch)
        return;
    if (launch->channel >= 0)
        close(launch->channel);
    g_free(launch->program);
    g_free(launch);
}

int launch_pid(const Launch *launch)
{
    return launch->pid;
}

gboolean launch_released(const Launch *launch)
{
    return launch->channel < 0;
}

gboolean launch_release(Launch *launch, GError **error)
{
    if (launch_released(launch))
        return TRUE;
    int failure =
        send(launch->channel, "", 1, MSG_NOSIGNAL) == 1 ? receive_errno(launch->channel) : EINTR;
    close(launch->channel);
    launch->channel = -1;
    if (!failure)
        return TRUE;
    gboolean unlisted = failure == ENOENT && !strchr(launch->program, '/');
    return error_set(error, ERROR_FAILED, "cannot run '%s': %s", launch->program,
                     unlisted ? "no such command in PATH" : g_strerror(failure));
}

static gboolean exits_in_time(int pidfd)
{
    struct pollfd exited = {.fd = pidfd, .events = POLLIN};
    for (gint64 until_ns = clock_now_ns() + GRACE_NS; clock_now_ns() < until_ns;)
        if (poll(&exited, 1, 100) > 0)
            return TRUE;
    return FALSE;
}

int launch_finish(Launch *launch, int pidfd)
{
    if (launch->reaped)
        return launch->status;
    /* Until it is reaped, the pid cannot go to another process. */
    if (launch_released(launch)) {
        /* In a session of its own, its children heard no Ctrl-C. */
        gboolean running = poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, 0) <= 0;
        int whom = launch->own_session && running ? -launch->pid : launch->pid;
        kill(whom, SIGTERM);
        kill(whom, SIGCONT);
    }
    if (!launch_released(launch) || !exits_in_time(pidfd))
        kill(launch->pid, SIGKILL);
    int status = 0;
    launch->reaped = TRUE;
    if (TEMP_FAILURE_RETRY(waitpid(launch->pid, &status, 0)) < 0)
        launch->status = -1;
    else
        launch->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    return launch->status;
}
