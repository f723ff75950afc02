/* Linked into the program that uses the system's glibc. Expat wants this one function of 2.36. */
#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

void arc4random_buf(void *into, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t n = getrandom((char *)into + done, bytes - done, 0);
        if (n < 0 && errno != EINTR) abort();
        if (n > 0) done += (size_t)n;
    }
}
