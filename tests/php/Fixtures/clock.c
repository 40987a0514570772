// Preloaded into PHP and Redis, this makes the time of day that of the file which WEIR_TEST_CLOCK names. So the clock
// stands still until a test touches that file. Monotonic clocks, and with them all timeouts, run as usual.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now) {
    const char *path = getenv("WEIR_TEST_CLOCK");
    struct stat file;
    if ((clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) && path && stat(path, &file) == 0) {
        *now = file.st_mtim;
        return 0;
    }
    return syscall(SYS_clock_gettime, clock, now);
}

int gettimeofday(struct timeval *restrict now, void *restrict zone) {
    struct timespec exact;
    clock_gettime(CLOCK_REALTIME, &exact);
    TIMESPEC_TO_TIMEVAL(now, &exact);
    return 0;
}

time_t time(time_t *now) {
    struct timespec exact;
    clock_gettime(CLOCK_REALTIME, &exact);
    return now ? *now = exact.tv_sec : exact.tv_sec;
}

// PHP loads extensions with RTLD_DEEPBIND, under which they would get the C library's clock.
void *dlopen(const char *file, int flags) {
    void *(*next)(const char *, int) = dlsym(RTLD_NEXT, "dlopen");
    return next(file, flags & ~RTLD_DEEPBIND);
}
