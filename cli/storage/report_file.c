#include "cli/storage/report_file.h"

#include "common/error.h"
#include "common/read_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

bool report_file_check(const char *path, char **error)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0) {
        close(fd);
        unlink(path);
        return true;
    }
    struct stat info;
    if (errno == EEXIST && stat(path, &info) == 0) {
        if (S_ISDIR(info.st_mode))
            errno = EISDIR;
        else if (access(path, W_OK) == 0)
            return true;
    }
    return FAIL_ERRNO(error, "cannot write %s", path);
}

/* The standard stream that writes to this file, or -1. */
static int stream_to(const char *path)
{
    struct stat file, stream;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (stat(path, &file) == 0 && fstat(fd, &stream) == 0 && file.st_dev == stream.st_dev &&
            file.st_ino == stream.st_ino)
            return fd;
    return -1;
}

bool report_file_is_stream(const char *path)
{
    struct stat info;
    return stream_to(path) >= 0 || (stat(path, &info) == 0 && !S_ISREG(info.st_mode));
}

bool report_file_holds_report(const char *path)
{
    int file = stream_to(path) < 0 ? open_regular(path) : -1;
    if (file < 0)
        return false;
    char start[128] = "";
    bool was_read = read(file, start, sizeof start - 1) > 0;
    close(file);
    return was_read &&
           (strstr(start, "<testsuites name=\"cutrace\"") ||
            (g_str_has_prefix(start, "{\n  \"schema\": ") && strstr(start, "\"verdict\": ")));
}

int report_file_lock(const char *path)
{
    struct stat info;
    if (stat(path, &info) == 0 && !S_ISREG(info.st_mode))
        return -1;
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (file >= 0)
        flock(file, LOCK_EX);
    return file;
}

/* Opening /dev/stdout anew would erase what the command has written to a redirected stream. */
static FILE *open_output(const char *path)
{
    int stream = stream_to(path);
    return stream < 0 ? fopen(path, "we") : fdopen(fcntl(stream, F_DUPFD_CLOEXEC, 0), "w");
}

bool report_file_write(const char *path, void (*format)(const struct report *, FILE *),
                       const struct report *report, char **error)
{
    FILE *out = open_output(path);
    if (!out)
        return FAIL_ERRNO(error, "cannot write %s", path);
    format(report, out);
    bool failed = ferror(out);
    return (fclose(out) == 0 && !failed) || FAIL_ERRNO(error, "cannot write %s", path);
}
