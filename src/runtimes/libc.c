/* The C library's own locks, pthreads, and the thin layers over a futex that are as common. */
#include "runtimes/runtime.h"

static const LockRule libc_rules[] = {
    LOCKS("tz_convert|tzset*|localtime*|gmtime*|mktime*|timegm|ctime*|strftime*", "glibc",
          KIND_LIBC, .name = "time zone lock"),
    LOCKS("dl_*|dlopen*|dlmopen|dlclose|dlsym*|dlvsym|dladdr*|dlerror_run", "glibc", KIND_LIBC,
          .name = "loader lock"),
    LOCKS("random|random_r|rand|srandom", "glibc", KIND_LIBC, .name = "rand() lock"),
    LOCKS("syslog*|vsyslog*", "glibc", KIND_LIBC, .name = "syslog lock"),
    LOCKS("fopen*|fclose|IO_link_in|IO_un_link|IO_flush_all*", "glibc", KIND_LIBC,
          .name = "stdio lock (opening and closing)"),
    LOCKS("IO_*|*printf*|*scanf*|puts|fputs|fputc|putc|putchar|fwrite|fread|fgets|fgetc|getc|"
          "getline|getdelim|fflush|fseek*|ftell*|flockfile|funlockfile|lockfile|unlockfile",
          "glibc", KIND_LIBC, .name = "stdio stream"),

    /* C++'s std::mutex, shared_mutex and condition_variable are these. */
    LOCKS("pthread_mutex_*|mtx_*|lll_lock_wait|lll_mutex_*|futex_lock_pi*|gthread_*mutex_*",
          "glibc", KIND_MUTEX),
    LOCKS("pthread_rwlock_*|glibcxx_rwlock_*", "glibc", KIND_RWLOCK),
    LOCKS("pthread_cond_*|cnd_*|std::condition_variable::*", "glibc", KIND_CONDVAR),
    LOCKS("sem_*wait|sem_post|new_sem_*", "glibc", KIND_SEMAPHORE),
    LOCKS("pthread_*join*|thrd_join|std::thread::join", "glibc", KIND_JOIN),
    LOCKS("pthread_barrier_*", "glibc", KIND_BARRIER),
    LOCKS("pthread_once*|cxa_guard_*", "glibc", KIND_LIBC, .name = "one-time initialisation"),
    LOCKS("std::counting_semaphore*|std::__atomic_semaphore*", "c++", KIND_SEMAPHORE),
    LOCKS("std::__atomic_futex_unsigned*|std::__atomic_wait*|std::__detail::__platform_wait*",
          "c++", KIND_UNKNOWN, .idle = TRUE),
    LOCKS("g_mutex_*", "glib", KIND_MUTEX),
    LOCKS("g_cond_*", "glib", KIND_CONDVAR),
    LOCKS("lll_lock_wait_private|lll_lock_wake_private", "glibc", KIND_LIBC),
    {0},
};

const Runtime runtime_libc = {
    .name = "glibc",
    .rules = libc_rules,
};

const Runtime runtime_musl = {
    .name = "musl",
    .modules = "ld-musl-*|libc.musl-*",
};
