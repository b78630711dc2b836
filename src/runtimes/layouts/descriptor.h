/* What libc keeps of a thread and of a stdio stream, read from the target. */
#pragma once

#include "target/target.h"

/* The tid, as the target knows it, of the thread with this pthread_t. 0 if it has exited, and -1 if
 * that is no thread's descriptor. */
int descriptor_tid(Target *target, int pid, guint64 descriptor);

/* The same for the thread that a sleep on this word joins. */
int descriptor_joined_tid(Target *target, int pid, guint64 word, const FutexCall *call);

/* The file descriptor of the glibc stream that has this lock, or -1. */
int descriptor_stream_fd(Target *target, int pid, guint64 lock);
