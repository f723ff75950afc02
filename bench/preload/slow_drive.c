/* A simulated drive for a whole program, by LD_PRELOAD: its direct reads are served in turn, at
 * SLOW_DRIVE_BYTES a second. Each process has a drive of its own. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static double free_at; /* seconds */

static struct timespec book_drive(size_t bytes, double rate)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    const double seconds = (double)now.tv_sec + (double)now.tv_nsec / 1e9;
    pthread_mutex_lock(&lock);
    const double end = free_at = (free_at > seconds ? free_at : seconds) + (double)bytes / rate;
    pthread_mutex_unlock(&lock);
    return (struct timespec){(time_t)end, (long)((end - (double)(time_t)end) * 1e9)};
}

ssize_t pread(int fd, void *buf, size_t nbytes, off_t offset)
{
    const char *rate = getenv("SLOW_DRIVE_BYTES");
    const struct timespec end = rate && fcntl(fd, F_GETFL) & O_DIRECT
                                    ? book_drive(nbytes, strtod(rate, NULL))
                                    : (struct timespec){0};
    ssize_t (*real)(int, void *, size_t, off_t) = dlsym(RTLD_NEXT, "pread");
    const ssize_t moved = real(fd, buf, nbytes, offset);
    if (moved >= 0) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL);
    return moved;
}
