#include "tools/system/view.h"

#include "store/json_value.h"

#include <math.h>

#define MAX_COLUMNS 5
#define TIME_COLUMNS 8

const char system_view_preface[] =
    "cpu is in percent of all CPUs; net, disk, new, int and csw are per second.\n"
    "High csw with idle CPUs points to locks; run above the number of CPUs, to a lack of "
    "cores.\n\n";

typedef struct {
    const char *heading, *key;
    MachineFigure figure;
} Column;

typedef struct {
    const char *heading, *key;
    MachineExtras extra; /* 0 for a group that is always shown */
    int cell_columns;
    guint thousand; /* 1024 for bytes */
    Column columns[MAX_COLUMNS + 1];
} Group;

/* clang-format off */
static const Group groups[] = {
    {"cpu", "cpu", 0, 3, 1000, {
        {"usr", "user_percent", MACHINE_CPU_USER},
        {"sys", "system_percent", MACHINE_CPU_SYSTEM},
        {"idl", "idle_percent", MACHINE_CPU_IDLE},
        {"wai", "iowait_percent", MACHINE_CPU_IOWAIT},
        {"stl", "steal_percent", MACHINE_CPU_STEAL}}},
    {"memory", "memory", 0, 5, 1024, {
        {"used", "used_bytes", MACHINE_MEMORY_USED_BYTES},
        {"free", "free_bytes", MACHINE_MEMORY_FREE_BYTES},
        {"buff", "buffer_bytes", MACHINE_MEMORY_BUFFER_BYTES},
        {"cache", "cache_bytes", MACHINE_MEMORY_CACHE_BYTES}}},
    {"net", "network", 0, 5, 1024, {
        {"recv", "received_bytes_per_s", MACHINE_NET_RECEIVED_BYTES},
        {"send", "sent_bytes_per_s", MACHINE_NET_SENT_BYTES}}},
    {"disk", "disk", 0, 5, 1024, {
        {"read", "read_bytes_per_s", MACHINE_DISK_READ_BYTES},
        {"write", "written_bytes_per_s", MACHINE_DISK_WRITTEN_BYTES}}},
    {"disk ops", "disk", 0, 5, 1000, {
        {"read", "reads_per_s", MACHINE_DISK_READS},
        {"write", "writes_per_s", MACHINE_DISK_WRITES}}},
    {"procs", "processes", 0, 4, 1000, {
        {"run", "runnable", MACHINE_RUNNABLE},
        {"blk", "blocked", MACHINE_BLOCKED},
        {"new", "new_per_s", MACHINE_FORKS}}},
    {"system", "system", 0, 5, 1000, {
        {"int", "interrupts_per_s", MACHINE_INTERRUPTS},
        {"csw", "context_switches_per_s", MACHINE_SWITCHES}}},
    {"sysv ipc", "ipc", MACHINE_IPC, 4, 1000, {
        {"msg", "message_queues", MACHINE_IPC_QUEUES},
        {"sem", "semaphore_sets", MACHINE_IPC_SEMAPHORES},
        {"shm", "shared_segments", MACHINE_IPC_SEGMENTS}}},
    {"file locks", "file_locks", MACHINE_LOCKS, 5, 1000, {
        {"posix", "posix", MACHINE_LOCKS_POSIX},
        {"flock", "flock", MACHINE_LOCKS_FLOCK},
        {"read", "read", MACHINE_LOCKS_READ},
        {"write", "write", MACHINE_LOCKS_WRITE},
        {"wait", "waiting", MACHINE_LOCKS_WAITING}}},
    {"sockets", "sockets", MACHINE_INET, 4, 1000, {
        {"all", "total", MACHINE_SOCKETS},
        {"tcp", "tcp", MACHINE_SOCKETS_TCP},
        {"udp", "udp", MACHINE_SOCKETS_UDP},
        {"raw", "raw", MACHINE_SOCKETS_RAW},
        {"frag", "fragments", MACHINE_SOCKETS_FRAGMENTS}}},
    {"unix sockets", "unix_sockets", MACHINE_UNIX, 4, 1000, {
        {"dgm", "datagram", MACHINE_UNIX_DATAGRAM},
        {"str", "stream", MACHINE_UNIX_STREAM},
        {"lis", "listening", MACHINE_UNIX_LISTENING},
        {"conn", "connected", MACHINE_UNIX_CONNECTED}}},
};
/* clang-format on */

/* The next group to show after `group`, or the first after NULL. */
static const Group *next_group(const Group *group, MachineExtras extras)
{
    for (group = group ? group + 1 : groups; group < groups + G_N_ELEMENTS(groups); group++)
        if (!group->extra || (group->extra & extras))
            return group;
    return NULL;
}

void system_view_header(MachineExtras extras, GString *out)
{
    g_autoptr(GString) second = g_string_new(NULL);
    g_string_append_printf(out, "%*s", TIME_COLUMNS, "");
    g_string_append_printf(second, "%*s", TIME_COLUMNS, "time");
    for (const Group *group = NULL; (group = next_group(group, extras));) {
        gsize from = second->len;
        for (const Column *column = group->columns; column->key; column++)
            g_string_append_printf(second, "%c%*s", column == group->columns ? '|' : ' ',
                                   group->cell_columns, column->heading);
        int dashes = second->len - from - 1 - strlen(group->heading);
        g_autofree char *rule = g_strnfill(dashes, '-');
        g_string_append_printf(out, " %.*s%s%s", dashes / 2, rule, group->heading,
                               rule + dashes / 2);
    }
    g_string_append_printf(out, "\n%s\n", second->str);
}

/* As many digits as fit the cell, then k, M, G and so on. */
static void append_cell(GString *out, const Group *group, double value)
{
    int width = group->cell_columns;
    if (value < 0) {
        g_string_append_printf(out, "%*s", width, "-");
        return;
    }
    gboolean bytes = group->thousand == 1024;
    if (round(value) < pow(10, bytes ? width - 1 : width)) {
        g_string_append_printf(out, "%*.0f", width, value);
        return;
    }
    const char *prefix = "kMGTPE";
    for (value /= group->thousand; round(value) >= pow(10, width - 1) && prefix[1]; prefix++)
        value /= group->thousand;
    int decimals = value < pow(10, width - 3) - 0.05;
    g_string_append_printf(out, "%*.*f%c", width - 1, decimals, value, *prefix);
}

void system_view_row(MachineExtras extras, GDateTime *time, const double *values, GString *out)
{
    g_autofree char *clock = g_date_time_format(time, "%H:%M:%S");
    g_string_append(out, clock);
    for (const Group *group = NULL; (group = next_group(group, extras));)
        for (const Column *column = group->columns; column->key; column++) {
            g_string_append_c(out, column == group->columns ? '|' : ' ');
            append_cell(out, group, values[column->figure]);
        }
    g_string_append_c(out, '\n');
}

static json_t *json_value(MachineFigure figure, double value)
{
    if (value < 0 || figure >= MACHINE_FIRST_LEVEL)
        return jsonvalue_figure(llround(value));
    return json_real(round(value * 100) / 100);
}

json_t *system_view_json_row(MachineExtras extras, GDateTime *time, gint64 duration_ns,
                             const double *values)
{
    g_autofree char *stamp = g_date_time_format_iso8601(time);
    json_t *row =
        json_pack("{s:s, s:o}", "time", stamp, "duration_ns", jsonvalue_figure(duration_ns));
    for (const Group *group = NULL; (group = next_group(group, extras));) {
        if (!json_object_get(row, group->key))
            json_object_set_new(row, group->key, json_object());
        for (const Column *column = group->columns; column->key; column++)
            json_object_set_new(json_object_get(row, group->key), column->key,
                                json_value(column->figure, values[column->figure]));
    }
    return row;
}
