/* Tells whether a thread that sleeps, but on no lock, is waiting for I/O or is idle. */
#pragma once

#include "model/stretch.h"
#include "target/target.h"

typedef struct {
    int pid, syscall;
    guint64 args[2];
    StackId stack;
    gboolean on_disk; /* it can't be interrupted */
    gboolean endless; /* it has lasted the whole trace */
} Sleep;

typedef struct SleepKinds SleepKinds;

SleepKinds *sleep_kinds_new(Target *target);
void sleep_kinds_free(SleepKinds *kinds);

/* STRETCH_IO or STRETCH_IDLE. */
StretchState sleep_kinds_tell(SleepKinds *kinds, const Sleep *sleep);
