#include "tools/system/machine.h"

#include "base/clock.h"
#include "model/histogram.h"

#include <linux/net.h>
#include <sys/socket.h>

#define SECTOR_BYTES 512         /* in diskstats, whatever the device's own size */
#define UNIX_LISTENING (1 << 16) /* __SO_ACCEPTCON */

/* A file as rows (GStrv) of words, which blanks and colons separate. NULL if it can't be read. */
static GPtrArray *read_rows(const char *root, const char *name)
{
    g_autofree char *path = g_build_filename(root, "proc", name, NULL);
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL))
        return NULL;
    GPtrArray *rows = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    char *lines, *rest;
    for (char *line = strtok_r(text, "\n", &lines); line; line = strtok_r(NULL, "\n", &lines)) {
        g_autoptr(GStrvBuilder) words = g_strv_builder_new();
        for (char *word = strtok_r(line, " \t:", &rest); word; word = strtok_r(NULL, " \t:", &rest))
            g_strv_builder_add(words, word);
        g_ptr_array_add(rows, g_strv_builder_end(words));
    }
    return rows;
}

static const char *word_at(char **row, guint index)
{
    return row && index < g_strv_length(row) ? row[index] : "";
}

static gint64 number_at(char **row, guint index, guint base)
{
    gint64 number;
    return g_ascii_string_to_signed(word_at(row, index), base, 0, G_MAXINT64, &number, NULL)
               ? number
               : UNKNOWN;
}

/* A number in the row that starts with the label. */
static gint64 find(const GPtrArray *rows, const char *label, guint index)
{
    for (guint i = 0; rows && i < rows->len; i++)
        if (g_str_equal(word_at(rows->pdata[i], 0), label))
            return number_at(rows->pdata[i], index, 10);
    return UNKNOWN;
}

static gint64 plus(gint64 a, gint64 b)
{
    return a < 0 || b < 0 ? UNKNOWN : a + b;
}

static gint64 times(gint64 figure, gint64 unit)
{
    return figure < 0 ? UNKNOWN : figure * unit;
}

static void set_all(gint64 *figures, MachineFigure first, MachineFigure last, gint64 value)
{
    for (MachineFigure figure = first; figure <= last; figure++)
        figures[figure] = value;
}

static void read_stat(const char *root, gint64 *figures)
{
    g_autoptr(GPtrArray) rows = read_rows(root, "stat");
    /* user, nice, system, idle, iowait, irq, softirq, steal */
    figures[MACHINE_CPU_USER] = plus(find(rows, "cpu", 1), find(rows, "cpu", 2));
    figures[MACHINE_CPU_SYSTEM] =
        plus(find(rows, "cpu", 3), plus(find(rows, "cpu", 6), find(rows, "cpu", 7)));
    figures[MACHINE_CPU_IDLE] = find(rows, "cpu", 4);
    figures[MACHINE_CPU_IOWAIT] = find(rows, "cpu", 5);
    figures[MACHINE_CPU_STEAL] = find(rows, "cpu", 8);
    figures[MACHINE_INTERRUPTS] = find(rows, "intr", 1);
    figures[MACHINE_SWITCHES] = find(rows, "ctxt", 1);
    figures[MACHINE_FORKS] = find(rows, "processes", 1);
    figures[MACHINE_BLOCKED] = find(rows, "procs_blocked", 1);
    gint64 runnable = find(rows, "procs_running", 1);
    figures[MACHINE_RUNNABLE] = runnable - (runnable > 0); /* whylock is one */
}

static void read_memory(const char *root, gint64 *figures)
{
    g_autoptr(GPtrArray) rows = read_rows(root, "meminfo");
    gint64 total = find(rows, "MemTotal", 1), available = find(rows, "MemAvailable", 1);
    if (available >= 0)
        figures[MACHINE_MEMORY_USED_BYTES] = times(total - available, 1024);
    figures[MACHINE_MEMORY_FREE_BYTES] = times(find(rows, "MemFree", 1), 1024);
    figures[MACHINE_MEMORY_BUFFER_BYTES] = times(find(rows, "Buffers", 1), 1024);
    figures[MACHINE_MEMORY_CACHE_BYTES] =
        times(plus(find(rows, "Cached", 1), find(rows, "SReclaimable", 1)), 1024);
}

/* Partitions, RAID, device mapper, bridges, bonds and VLANs would count the same bytes again. So
 * would a multipath NVMe namespace, whose device is a subsystem with a policy for its paths. Those
 * (nvme0c0n1) are counted, as they have figures on every kernel. */
static gboolean is_hardware(const char *root, const char *class, const char *name)
{
    g_autofree char *entry = g_strdelimit(g_strdup(name), "/", '!');
    g_autofree char *device = g_build_filename(root, "sys", class, entry, "device", NULL);
    g_autofree char *policy = g_build_filename(device, "iopolicy", NULL);
    return g_file_test(device, G_FILE_TEST_EXISTS) && !g_file_test(policy, G_FILE_TEST_EXISTS);
}

static void add_number(gint64 *sum, char **row, guint index, gint64 unit)
{
    *sum = plus(*sum, times(number_at(row, index, 10), unit));
}

static void read_disks(const char *root, MachineReading *reading)
{
    g_autoptr(GPtrArray) rows = read_rows(root, "diskstats");
    gint64 *figures = reading->figures;
    guint count = 0;
    for (guint i = 0; rows && i < rows->len; i++) {
        char **row = rows->pdata[i];
        if (!is_hardware(root, "block", word_at(row, 2)))
            continue;
        if (count++ == 0)
            set_all(figures, MACHINE_DISK_READ_BYTES, MACHINE_DISK_WRITES, 0);
        reading->disks += g_str_hash(word_at(row, 2));
        add_number(&figures[MACHINE_DISK_READS], row, 3, 1);
        add_number(&figures[MACHINE_DISK_READ_BYTES], row, 5, SECTOR_BYTES);
        add_number(&figures[MACHINE_DISK_WRITES], row, 7, 1);
        add_number(&figures[MACHINE_DISK_WRITTEN_BYTES], row, 9, SECTOR_BYTES);
    }
}

static void read_network(const char *root, MachineReading *reading)
{
    const guint heading_rows = 2;
    g_autoptr(GPtrArray) rows = read_rows(root, "net/dev");
    if (!rows)
        return;
    gboolean any_hardware = FALSE; /* a container has none */
    for (guint i = heading_rows; i < rows->len; i++)
        any_hardware |= is_hardware(root, "class/net", word_at(rows->pdata[i], 0));
    set_all(reading->figures, MACHINE_NET_RECEIVED_BYTES, MACHINE_NET_SENT_BYTES, 0);
    for (guint i = heading_rows; i < rows->len; i++) {
        char **row = rows->pdata[i];
        const char *name = word_at(row, 0);
        if (any_hardware ? !is_hardware(root, "class/net", name) : g_str_equal(name, "lo"))
            continue;
        reading->interfaces += g_str_hash(name);
        add_number(&reading->figures[MACHINE_NET_RECEIVED_BYTES], row, 1, 1);
        add_number(&reading->figures[MACHINE_NET_SENT_BYTES], row, 9, 1);
    }
}

static gint64 count_entries(const char *root, const char *name)
{
    g_autoptr(GPtrArray) rows = read_rows(root, name);
    return rows ? (gint64)rows->len - 1 : UNKNOWN;
}

static void read_locks(const char *root, gint64 *figures)
{
    g_autoptr(GPtrArray) rows = read_rows(root, "locks");
    if (!rows)
        return;
    set_all(figures, MACHINE_LOCKS_POSIX, MACHINE_LOCKS_WAITING, 0);
    for (guint i = 0; i < rows->len; i++) {
        const char *kind = word_at(rows->pdata[i], 1), *access = word_at(rows->pdata[i], 3);
        gboolean posix = g_str_equal(kind, "POSIX") || g_str_equal(kind, "OFDLCK");
        gboolean flock = g_str_equal(kind, "FLOCK");
        figures[MACHINE_LOCKS_WAITING] += g_str_equal(kind, "->");
        figures[MACHINE_LOCKS_POSIX] += posix;
        figures[MACHINE_LOCKS_FLOCK] += flock;
        figures[MACHINE_LOCKS_READ] += (posix || flock) && g_str_equal(access, "READ");
        figures[MACHINE_LOCKS_WRITE] += (posix || flock) && g_str_equal(access, "WRITE");
    }
}

static void read_sockets(const char *root, gint64 *figures)
{
    g_autoptr(GPtrArray) ipv4 = read_rows(root, "net/sockstat");
    g_autoptr(GPtrArray) ipv6 = read_rows(root, "net/sockstat6"); /* absent without IPv6 */
    const char *const labels[][2] = {
        {"TCP", "TCP6"}, {"UDP", "UDP6"}, {"RAW", "RAW6"}, {"FRAG", "FRAG6"}};
    figures[MACHINE_SOCKETS] = find(ipv4, "sockets", 2);
    for (guint i = 0; i < G_N_ELEMENTS(labels); i++)
        figures[MACHINE_SOCKETS_TCP + i] =
            plus(find(ipv4, labels[i][0], 2), ipv6 ? find(ipv6, labels[i][1], 2) : 0);
}

static void read_unix_sockets(const char *root, gint64 *figures)
{
    g_autoptr(GPtrArray) rows = read_rows(root, "net/unix");
    if (!rows)
        return;
    set_all(figures, MACHINE_UNIX_DATAGRAM, MACHINE_UNIX_CONNECTED, 0);
    for (guint i = 1; i < rows->len; i++) {
        char **row = rows->pdata[i];
        gint64 type = number_at(row, 4, 16);
        figures[MACHINE_UNIX_DATAGRAM] += type == SOCK_DGRAM;
        if (type != SOCK_STREAM && type != SOCK_SEQPACKET)
            continue;
        figures[MACHINE_UNIX_STREAM]++;
        figures[MACHINE_UNIX_LISTENING] += number_at(row, 3, 16) == UNIX_LISTENING;
        figures[MACHINE_UNIX_CONNECTED] += number_at(row, 5, 16) == SS_CONNECTED;
    }
}

MachineReading machine_read(const char *root, MachineExtras extras)
{
    MachineReading reading = {0};
    gint64 *figures = reading.figures;
    set_all(figures, 0, MACHINE_FIGURES - 1, UNKNOWN);
    read_stat(root, figures);
    read_memory(root, figures);
    read_disks(root, &reading);
    read_network(root, &reading);
    if (extras & MACHINE_IPC) {
        figures[MACHINE_IPC_QUEUES] = count_entries(root, "sysvipc/msg");
        figures[MACHINE_IPC_SEMAPHORES] = count_entries(root, "sysvipc/sem");
        figures[MACHINE_IPC_SEGMENTS] = count_entries(root, "sysvipc/shm");
    }
    if (extras & MACHINE_LOCKS)
        read_locks(root, figures);
    if (extras & MACHINE_INET)
        read_sockets(root, figures);
    if (extras & MACHINE_UNIX)
        read_unix_sockets(root, figures);
    return reading;
}

static gint64 growth(const MachineReading *before, const MachineReading *after,
                     MachineFigure figure)
{
    gboolean is_net = figure == MACHINE_NET_RECEIVED_BYTES || figure == MACHINE_NET_SENT_BYTES;
    gboolean is_disk = figure >= MACHINE_DISK_READ_BYTES && figure <= MACHINE_DISK_WRITES;
    if (before->figures[figure] < 0 || after->figures[figure] < 0 ||
        (is_net && before->interfaces != after->interfaces) ||
        (is_disk && before->disks != after->disks))
        return UNKNOWN;
    gint64 change = after->figures[figure] - before->figures[figure];
    /* The kernel may move time between idle and iowait after the fact. */
    return MAX(change, figure <= MACHINE_CPU_STEAL ? 0 : UNKNOWN);
}

void machine_compare(const MachineReading *before, const MachineReading *after, gint64 duration_ns,
                     double *values)
{
    gint64 ticks = 0;
    for (MachineFigure figure = 0; figure <= MACHINE_CPU_STEAL; figure++)
        ticks = plus(ticks, growth(before, after, figure));
    for (MachineFigure figure = 0; figure < MACHINE_FIRST_LEVEL; figure++) {
        gint64 change = growth(before, after, figure);
        double whole = figure <= MACHINE_CPU_STEAL ? ticks / 100.0 : (double)duration_ns / NS_PER_S;
        values[figure] = change < 0 || whole <= 0 ? UNKNOWN : change / whole;
    }
    for (MachineFigure figure = MACHINE_FIRST_LEVEL; figure < MACHINE_FIGURES; figure++)
        values[figure] = after->figures[figure];
}
