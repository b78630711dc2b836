/* Syscall numbers, for C and for BPF. arm64 lacks the older calls, and those that whylock names get
 * numbers here that no call has. */
#pragma once

#include <asm/unistd.h>

#ifndef __NR_poll
#define __NR_poll 10001
#define __NR_select 10002
#define __NR_pause 10003
#define __NR_epoll_wait 10004
#define __NR_open 10005
#define __NR_fork 10006
#define __NR_vfork 10007
#endif
