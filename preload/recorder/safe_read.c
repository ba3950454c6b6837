#include <errno.h>
#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "preload/recorder/dispatch.h"

size_t safe_read(uint64_t address, void *to, size_t size)
{
    struct iovec local = {to, size}, remote = {(void *)address, size};
    ssize_t count = process_vm_readv(getpid(), &local, 1, &remote, 1, 0);
    if (count < 0 && errno != EFAULT) {
        /* Some containers forbid that call. */
        int file = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
        if (file >= 0) {
            count = pread(file, to, size, (off_t)address);
            close(file);
        }
    }
    return count < 0 ? 0 : (size_t)count;
}
