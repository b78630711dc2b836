/* The descendants of a process, and the memory that they share. Only this folder uses it. */
#pragma once

#include "model/futex.h"

typedef struct Family Family;

Family *family_new(int root_pid);
void family_free(Family *family);

/* Appends the live descendants (int), in order of pid. One that has been seen stays a descendant
 * when its parent exits. */
void family_list(Family *family, GArray *pids);

/* As target_futex_key. */
Resource family_futex_key(Family *family, Resource key);

gboolean family_has(Family *family, int pid);
