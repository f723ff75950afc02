/* The POSIX calls that the programs make, with POSIX's meanings: paths are UTF-8 and may be long,
 * files are binary, an open file may be renamed or removed, and a mode without bits for others
 * makes a file private. The build puts this before each of the programs' files. */
#ifndef WEIR_COMMON_WINDOWS_POSIX_H
#define WEIR_COMMON_WINDOWS_POSIX_H

/* Their own declarations come before the names are taken. */
#include <dirent.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Jansson is built with MinGW's printf too, and its header does not say so. */
#define format(kind, text, first) format(gnu_printf, text, first)

#define O_CLOEXEC 0 /* no child inherits a file */
#define O_NOFOLLOW 0x1000000
enum { LOCK_EX = 2, LOCK_NB = 4 };

#define S_IFLNK 0xa000
#define S_ISLNK(mode) (((mode)&S_IFMT) == S_IFLNK)
#define S_ISSOCK(mode) 0

#undef stat
#undef fstat
#undef ftruncate
#define access posix_access
#define closedir posix_closedir
#define DIR posix_folder
#define dirent posix_dirent
#define fopen posix_fopen
#define fstat posix_fstat
#define ftruncate posix_ftruncate
#define isatty posix_isatty
#define mkdir posix_mkdir
#define mkstemp posix_mkstemp
#define open posix_open
#define opendir posix_opendir
#define readdir posix_readdir
#define remove posix_remove
#define rename posix_rename
#define rmdir posix_rmdir
#define stat posix_stat
#define unlink posix_unlink

#define flockfile _lock_file
#define funlockfile _unlock_file
#define localtime_r(moment, parts) localtime_s(parts, moment)

/* Windows' streams have no line buffering, and without a buffer they write a byte at a time, which
 * splits characters. So standard error and a console get buffers, which each call empties. */
#define printf(...) posix_shown(stdout, printf(__VA_ARGS__))
#define puts(text) posix_shown(stdout, puts(text))
#define putchar(c) posix_shown(stdout, putchar(c))
#define fprintf(stream, ...) posix_shown(stream, fprintf(stream, __VA_ARGS__))
#define vfprintf(stream, text, values) posix_shown(stream, vfprintf(stream, text, values))
#define fputs(text, stream) posix_shown(stream, fputs(text, stream))
#define fputc(c, stream) posix_shown(stream, fputc(c, stream))
#define fwrite(data, size, n, stream) posix_written(stream, fwrite(data, size, n, stream))
size_t posix_written(FILE *stream, size_t outcome);
static inline int posix_shown(FILE *stream, int outcome)
{
    posix_written(stream, 0);
    return outcome;
}

struct stat {
    uint64_t st_dev, st_ino;
    int64_t st_size;
    time_t st_mtime;
    unsigned st_mode; /* only the kind */
};
int stat(const char *path, struct stat *about);
int lstat(const char *path, struct stat *about); /* a junction is a link too */
int fstat(int file, struct stat *about);
int access(const char *path, int wanted);
char *realpath(const char *path, char *always_null);
int isatty(int file);

int open(const char *path, int flags, ...);
FILE *fopen(const char *path, const char *mode);
int mkstemp(char *pattern);
int flock(int file, int always_exclusive_at_once);
int ftruncate(int file, int64_t bytes);
ssize_t pread(int file, void *into, size_t bytes, int64_t offset);
ssize_t pwrite(int file, const void *from, size_t bytes, int64_t offset);
ssize_t getline(char **line, size_t *capacity, FILE *stream);

int rename(const char *from, const char *to);
int remove(const char *path);
int unlink(const char *path);
int rmdir(const char *path);
int mkdir(const char *path, mode_t mode);
char *mkdtemp(char *pattern);

struct dirent {
    const char *d_name;
};
typedef struct DIR DIR;
DIR *opendir(const char *path);
struct dirent *readdir(DIR *listing);
int closedir(DIR *listing);

int setenv(const char *name, const char *value, int replaces);
char *stpcpy(char *to, const char *from);
char *strndup(const char *text, size_t most);

#endif
