/* What a thread waits for. */
#pragma once

#include <glib.h>

typedef enum {
    RESOURCE_FUTEX,  /* the id is the address of the word, or of an annotated lock */
    RESOURCE_FILE,   /* a flock or record lock: the id stands for the device, inode and range */
    RESOURCE_KERNEL, /* a sleeping kernel lock: the id stands for its kernel address */
    RESOURCE_SPIN,   /* the id is the address of the word; where that is unknown, of the loop */
    RESOURCE_SYSV,   /* a System V semaphore: the id is semid << 16 | index */
    RESOURCE_OBJECT, /* a lock of a language runtime or a server: its own file defines the id */
    RESOURCE_CLASSES,
} ResourceClass;

/* One that several processes share goes by the first pid and id seen for it. */
typedef struct {
    ResourceClass type;
    int pid;
    guint64 id;
} Resource;

static inline Resource resource_futex(int pid, guint64 address)
{
    return (Resource){.type = RESOURCE_FUTEX, .pid = pid, .id = address};
}

/* Marks in the id of a RESOURCE_SPIN. */
#define RESOURCE_SPIN_AT_LOOP (G_GUINT64_CONSTANT(1) << 62) /* the word is unknown */
#define RESOURCE_SPIN_ATOMIC (G_GUINT64_CONSTANT(1) << 61)  /* no loop: CPUs fight over the word */

/* Where it is in the target's memory, or 0. */
static inline guint64 resource_address(Resource resource)
{
    if (resource.type == RESOURCE_SPIN && !(resource.id & RESOURCE_SPIN_AT_LOOP))
        return resource.id & ~RESOURCE_SPIN_ATOMIC;
    return resource.type == RESOURCE_FUTEX ? resource.id : 0;
}

guint resource_hash(gconstpointer resource);
gboolean resource_equal(gconstpointer a, gconstpointer b);
