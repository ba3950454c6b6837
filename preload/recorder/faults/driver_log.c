/* Collects what the driver says about a call, which it does on the calling thread. */
#include <stdio.h>
#include <string.h>

#include "preload/recorder/faults/sticky_error.h"

/* Declared here, and found by name, so that a build with older headers has the log too. */
typedef void log_callback(void *data, int level, char *message, size_t length);
typedef int register_function(log_callback *callback, void *data, void **handle);

static void logged(void *data, int level, char *message, size_t length)
{
    (void)data, (void)level;
    struct thread *thread = thread_current();
    /* A getter is not announced, and runs while the thread is not busy. */
    if (!thread || (preload->link()->busy && !thread->logging))
        return;
    length = strnlen(message, length);
    bool repeats_result = strncmp(message, "Returning ", 10) == 0;
    if (!repeats_result && thread->log_size + length + 2 <= LOG_SIZE)
        thread->log_size +=
            (uint32_t)snprintf(thread->log + thread->log_size, LOG_SIZE - thread->log_size,
                               "%s%.*s", thread->log_size ? "\n" : "", (int)length, message);
}

void driver_log_listen(void)
{
    for (unsigned entry = 0; entry < ENTRY_COUNT; entry++) {
        void *handle;
        if (preload->real[entry] &&
            strcmp(entry_api(preload, entry)->name, "cuLogsRegisterCallback") == 0)
            ((register_function *)preload->real[entry])(logged, NULL, &handle);
    }
}
