#include "cli/storage/report_file.h"

#include "common/error.h"

#include <errno.h>
#include <fcntl.h>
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

/* Opening /dev/stdout anew would erase what the command has written to a redirected stream. */
static FILE *open_output(const char *path)
{
    struct stat file, stream;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (stat(path, &file) == 0 && fstat(fd, &stream) == 0 && file.st_dev == stream.st_dev &&
            file.st_ino == stream.st_ino)
            return fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "w");
    return fopen(path, "we");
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
