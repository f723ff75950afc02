/* Linked into the program that uses the system's glibc. Expat wants this one function of 2.36. */
#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

void arc4random_buf(void *buf, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t n = getrandom((char *)buf + done, size - done, 0);
        if (n < 0 && errno != EINTR) abort();
        if (n > 0) done += (size_t)n;
    }
}
