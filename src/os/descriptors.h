/* The limit on open files. Several readings take a descriptor or more for each thread. */
#pragma once

/* Raises the limit as far as it goes without privileges, and returns it. */
int descriptors_raise(void);
