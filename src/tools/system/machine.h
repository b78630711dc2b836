/* The whole machine's load, from /proc and /sys: what `system` shows. */
#pragma once

#include <glib.h>

typedef enum {
    /* These only grow. CPU times are in clock ticks. */
    MACHINE_CPU_USER,
    MACHINE_CPU_SYSTEM,
    MACHINE_CPU_IDLE,
    MACHINE_CPU_IOWAIT,
    MACHINE_CPU_STEAL,
    MACHINE_NET_RECEIVED_BYTES,
    MACHINE_NET_SENT_BYTES,
    MACHINE_DISK_READ_BYTES,
    MACHINE_DISK_WRITTEN_BYTES,
    MACHINE_DISK_READS,
    MACHINE_DISK_WRITES,
    MACHINE_FORKS,
    MACHINE_INTERRUPTS,
    MACHINE_SWITCHES,

    MACHINE_FIRST_LEVEL, /* these stand for the moment of the reading */
    MACHINE_MEMORY_USED_BYTES = MACHINE_FIRST_LEVEL,
    MACHINE_MEMORY_FREE_BYTES,
    MACHINE_MEMORY_BUFFER_BYTES,
    MACHINE_MEMORY_CACHE_BYTES,
    MACHINE_RUNNABLE,
    MACHINE_BLOCKED,
    MACHINE_IPC_QUEUES,
    MACHINE_IPC_SEMAPHORES,
    MACHINE_IPC_SEGMENTS,
    MACHINE_LOCKS_POSIX,
    MACHINE_LOCKS_FLOCK,
    MACHINE_LOCKS_READ,
    MACHINE_LOCKS_WRITE,
    MACHINE_LOCKS_WAITING,
    MACHINE_SOCKETS,
    MACHINE_SOCKETS_TCP,
    MACHINE_SOCKETS_UDP,
    MACHINE_SOCKETS_RAW,
    MACHINE_SOCKETS_FRAGMENTS,
    MACHINE_UNIX_DATAGRAM,
    MACHINE_UNIX_STREAM,
    MACHINE_UNIX_LISTENING,
    MACHINE_UNIX_CONNECTED,
    MACHINE_FIGURES,
} MachineFigure;

/* What is read only on request. */
typedef enum {
    MACHINE_IPC = 1,
    MACHINE_LOCKS = 2,
    MACHINE_INET = 4,
    MACHINE_UNIX = 8,
} MachineExtras;

typedef struct {
    gint64 figures[MACHINE_FIGURES]; /* UNKNOWN where a file is missing or was not asked for */
    guint disks, interfaces;         /* hashes of the names that were summed */
} MachineReading;

/* `root` is the directory that holds proc and sys. */
MachineReading machine_read(const char *root, MachineExtras extras);

/* Fills in MACHINE_FIGURES values: percentages of all CPUs' time, rates per second, and the levels
 * at the end. A negative value is unknown, as a rate is when a device came or went. */
void machine_compare(const MachineReading *before, const MachineReading *after, gint64 duration_ns,
                     double *values);
