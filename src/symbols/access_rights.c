#include "symbols/access_rights.h"

#include "os/task.h"
#include "symbols/debugfile.h"

#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NOBODY 65534
#define FILE_SYSTEM_ID 3 /* the column of Uid: and Gid: in /proc/PID/status */
#define READING_CAPABILITIES (1U << CAP_DAC_OVERRIDE | 1U << CAP_DAC_READ_SEARCH)

struct AccessRights {
    int root_fd;
    uid_t uid;
    gid_t gid;
    GArray *groups; /* gid_t */
    guint32 capabilities;
};

typedef struct {
    const AccessRights *rights; /* NULL for everyone */
    int root_fd;
    const char *path;
    int fd;
} Request;

/* The guint32 of a field of the process's status. */
static GArray *numbers_of(int pid, const char *field)
{
    g_autofree char *line = task_status_text(pid, pid, field);
    const char *text = line ? line : "";
    GArray *numbers = g_array_new(FALSE, FALSE, sizeof(guint32));
    for (char *end; g_ascii_isdigit(*(text += strspn(text, " \t"))); text = end) {
        guint32 number = g_ascii_strtoull(text, &end, 10);
        g_array_append_val(numbers, number);
    }
    return numbers;
}

static gboolean shares_user_namespace(int pid)
{
    g_autofree char *link = g_strdup_printf("/proc/%d/ns/user", pid);
    g_autofree char *theirs = g_file_read_link(link, NULL);
    g_autofree char *ours = g_file_read_link("/proc/self/ns/user", NULL);
    return g_strcmp0(theirs, ours) == 0;
}

AccessRights *access_rights_new(int pid, int root_fd)
{
    g_autoptr(GArray) uids = numbers_of(pid, "Uid");
    g_autoptr(GArray) gids = numbers_of(pid, "Gid");
    if (root_fd < 0 || uids->len <= FILE_SYSTEM_ID || gids->len <= FILE_SYSTEM_ID)
        return NULL;
    AccessRights *rights = g_new0(AccessRights, 1);
    rights->root_fd = root_fd;
    rights->uid = g_array_index(uids, guint32, FILE_SYSTEM_ID);
    rights->gid = g_array_index(gids, guint32, FILE_SYSTEM_ID);
    rights->groups = numbers_of(pid, "Groups");
    /* Anyone can have every capability in a user namespace of their own. */
    if (shares_user_namespace(pid))
        rights->capabilities = task_status_mask(pid, pid, "CapEff") & READING_CAPABILITIES;
    return rights;
}

void access_rights_free(AccessRights *rights)
{
    if (!rights)
        return;
    g_array_unref(rights->groups);
    g_free(rights);
}

gboolean access_rights_equal(const AccessRights *a, const AccessRights *b)
{
    if (!a || !b)
        return a == b;
    return a->root_fd == b->root_fd && a->uid == b->uid && a->gid == b->gid &&
           a->capabilities == b->capabilities && a->groups->len == b->groups->len &&
           (!a->groups->len ||
            memcmp(a->groups->data, b->groups->data, a->groups->len * sizeof(gid_t)) == 0);
}

/* For this thread alone: libc's setgroups would change them all. Without the privilege to change
 * ids, it succeeds only for whylock's own user. */
static gboolean take_ids(uid_t uid, gid_t gid, const GArray *groups)
{
    gboolean grouped =
        syscall(SYS_setgroups, groups ? groups->len : 0, groups ? groups->data : NULL) == 0;
    setfsgid(gid);
    setfsuid(uid);
    return uid == geteuid() ||
           (grouped && (gid_t)setfsgid(-1) == gid && (uid_t)setfsuid(-1) == uid);
}

static gboolean keep_capabilities(guint32 kept)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capget, &header, sets) != 0)
        return FALSE;
    sets[0].effective = sets[0].permitted & kept;
    sets[1].effective = 0;
    return syscall(SYS_capset, &header, sets) == 0;
}

/* On the host, a path through /proc/self could have led past a closed directory. */
static gboolean is_public(int fd, gboolean on_host)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autofree char *path = g_file_read_link(link, NULL);
    struct stat status;
    return fstat(fd, &status) == 0 && (status.st_mode & S_IROTH) &&
           (!on_host || (path && stat(path, &status) == 0));
}

static gpointer serve(gpointer data)
{
    Request *request = data;
    const AccessRights *rights = request->rights;
    if (!rights)
        take_ids(NOBODY, NOBODY, NULL); /* failing that, the file's mode alone decides */
    else if (!take_ids(rights->uid, rights->gid, rights->groups))
        return NULL;
    if (!keep_capabilities(rights ? rights->capabilities : 0))
        return NULL;
    int fd = debugfile_open_regular(request->root_fd, request->path);
    if (fd >= 0 && !rights && !is_public(fd, request->root_fd < 0))
        close(fd);
    else
        request->fd = fd;
    return NULL;
}

/* Credentials belong to a thread, so these end with it and nothing has to be put back, except that
 * the kernel marks the whole process as not dumpable. */
static int open_as(const AccessRights *rights, int root_fd, const char *path)
{
    Request request = {rights, root_fd, path, -1};
    int dumpable = prctl(PR_GET_DUMPABLE);
    GThread *thread = g_thread_try_new("access-rights", serve, &request, NULL);
    if (thread)
        g_thread_join(thread);
    if (dumpable == 1)
        prctl(PR_SET_DUMPABLE, 1L);
    return request.fd;
}

int access_rights_open(const AccessRights *rights, const char *path)
{
    int fd = rights ? open_as(rights, rights->root_fd, path) : -1;
    if (fd < 0 && rights)
        fd = open_as(NULL, rights->root_fd, path);
    return fd >= 0 ? fd : open_as(NULL, -1, path);
}
