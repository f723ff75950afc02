/* What C11 and POSIX have and Windows' C library lacks. The build puts this before every file. */
#ifndef WEIR_OS_WINDOWS_LIBC_H
#define WEIR_OS_WINDOWS_LIBC_H

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Formats are checked as those of MinGW's printf, which is the one that is called. */
#define __printf__ __gnu_printf__

#undef PATH_MAX
#define PATH_MAX 4096
#define EDQUOT ENOSPC

#define strerror weir_strerror
#define strerror_r(code, room, bytes) strcpy_s(room, bytes, strerror(code))
#define fma weir_fma
#define fmaf weir_fmaf
#define strtod weir_strtod
#define memmem weir_memmem
#define gmtime_r weir_gmtime_r
#define strftime weir_strftime

const char *strerror(int code);
double fma(double a, double b, double c);
float fmaf(float a, float b, float c);
double strtod(const char *text, char **end);
void *memmem(const void *text, size_t length, const void *part, size_t part_length);
struct tm *gmtime_r(const time_t *moment, struct tm *parts);
size_t strftime(char *text, size_t capacity, const char *format, const struct tm *parts);

#endif
