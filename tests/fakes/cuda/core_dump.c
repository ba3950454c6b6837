/* The core dump that a fault, or a write to a pipe, asks for. Its contents are those of
 * FAKE_CUDA_COREDUMP. */
#include "tests/fakes/cuda/driver.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

static int trigger;

static void expand(const char *variable, char path[PATH_MAX])
{
    const char *pattern = getenv(variable), *pid = pattern ? strstr(pattern, "%p") : NULL;
    if (pid)
        snprintf(path, PATH_MAX, "%.*s%d%s", (int)(pid - pattern), pattern, getpid(), pid + 2);
    else
        snprintf(path, PATH_MAX, "%s", pattern ? pattern : "");
}

static _Noreturn void dump_and_abort(void)
{
    static pthread_mutex_t one_dump = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&one_dump);
    const char *contents = getenv("FAKE_CUDA_COREDUMP"), *takes = getenv("FAKE_CUDA_COREDUMP_MS");
    if (contents) {
        char path[PATH_MAX];
        expand("CUDA_COREDUMP_FILE", path);
        int from = open(contents, O_RDONLY), to = open(path, O_WRONLY | O_CREAT, 0666);
        usleep(takes ? (useconds_t)strtoul(takes, NULL, 10) * 1000 : 0);
        while (sendfile(to, from, NULL, INT_MAX) > 0)
            continue;
    }
    abort();
}

static void *await_request(void *unused)
{
    char byte;
    if (read(trigger, &byte, 1) == 1)
        dump_and_abort();
    return unused;
}

void core_dump_at_fault(void)
{
    const char *wanted = getenv("CUDA_ENABLE_COREDUMP_ON_EXCEPTION");
    if (wanted && strcmp(wanted, "1") == 0 && getenv("FAKE_CUDA_COREDUMP"))
        dump_and_abort();
}

void core_dump_listen(void)
{
    const char *wanted = getenv("CUDA_ENABLE_USER_TRIGGERED_COREDUMP");
    char path[PATH_MAX];
    expand("CUDA_COREDUMP_PIPE", path);
    pthread_t thread;
    if (wanted && strcmp(wanted, "1") == 0 && mkfifo(path, 0600) == 0 &&
        (trigger = open(path, O_RDWR | O_CLOEXEC)) >= 0 &&
        pthread_create(&thread, NULL, await_request, NULL) == 0)
        pthread_detach(thread);
}
