/* Starts the record of a process, and starts over in a forked child. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "format/secrets.h"
#include "preload/recorder/libraries/library_errors.h"
#include "preload/recorder/lttng/ust_attach.h"
#include "preload/recorder/map.h"

/* An unwind takes microseconds, unless its thread waits for a lock that the forking one holds. */
#define FORK_PATIENCE (2 * SECOND)

extern char __start_per_process[], __stop_per_process[];

static PER_PROCESS struct {
    pthread_mutex_t lock;
    bool tried, attached, has_driver;
    bool inherited_locks; /* it was forked while another thread may have held some */
    const char *full_tables[8];
    pthread_rwlock_t forking;
    int forks_waiting;
} process;

static uint64_t parent;
static __thread bool has_fork_lock;
static __thread unsigned holds_on_forks;

static bool starts_with_any(const char *text, const char *const *prefixes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strncmp(text, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static void describe_environment(void)
{
    static const char *const kept[] = {
        "CUDA_",
        "NVIDIA_VISIBLE_DEVICES=",
        "LD_LIBRARY_PATH=",
        "LD_PRELOAD=",
        "PYTORCH_CUDA_ALLOC_CONF=",
        "PYTORCH_ALLOC_CONF=",
        "PYTORCH_NO_CUDA_MEMORY_CACHING=",
        "TORCH_CUDA_ARCH_LIST=",
        JOB_VARIABLES,
    };
    for (char **variable = environ; variable && *variable; variable++) {
        char *name = starts_with_any(*variable, kept, COUNT_OF(kept)) ? strdup(*variable) : NULL;
        if (!name)
            continue;
        secrets_mask_string(name);
        char *equals = strchr(name, '=');
        if (equals) {
            *equals = 0;
            EMIT(environment, .name = name, .value = equals + 1);
        }
        free(name);
    }
}

static uint32_t read_command(uint8_t *command, size_t size)
{
    int file = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    ssize_t count = read(file, command, size);
    close(file);
    return count < 0 ? 0 : (uint32_t)secrets_mask_command((char *)command, (size_t)count, environ);
}

/* The runtime unloads a driver that it cannot use. */
int process_driver_version(void)
{
    int version = 0;
    if (preload->driver_path[0] && objects_include(basename(preload->driver_path), NULL))
        DRIVER(cuDriverGetVersion, &version);
    return version;
}

static void describe_process(void)
{
    static const char *const modes[] = {"light", "standard", "deep"};
    static char host[HOST_NAME_MAX + 1], executable[PATH_MAX];
    static uint8_t command[8192];
    gethostname(host, sizeof host - 1);
    if (readlink("/proc/self/exe", executable, sizeof executable - 1) < 0)
        executable[0] = 0;
    int version = process_driver_version();
    process.has_driver = version != 0;
    EMIT(process, .pid = (uint32_t)getpid(), .ppid = (uint32_t)getppid(), .parent = parent,
         .host = host, .executable = executable,
         .command = {command, read_command(command, sizeof command)},
         .mode = modes[preload->settings.mode], .driver_path = preload->driver_path,
         .driver_version = version);
}

/* A compiler or NVML may have started the record before there was a driver. */
void process_note_driver(void)
{
    pthread_mutex_lock(&process.lock);
    if (!process.has_driver && process_driver_version())
        describe_process();
    pthread_mutex_unlock(&process.lock);
}

static bool start_record(void)
{
    if (process.inherited_locks) {
        preload->report_gap("it was forked while another thread was stuck in the recorder", NULL);
        return false;
    }
    if (!emit_enabled()) {
        attach_report_failure();
        return false;
    }
    uint64_t key;
    if (getrandom(&key, sizeof key, GRND_NONBLOCK) != sizeof key)
        key = hash_mix(now(), (uint64_t)getpid());
    if (!page_create(key))
        return false;
    describe_process();
    describe_environment();
    return true;
}

bool process_attach(void)
{
    if (!LOAD(process.tried)) {
        pthread_mutex_lock(&process.lock);
        if (!process.tried)
            process.attached = start_record();
        STORE(process.tried, true);
        pthread_mutex_unlock(&process.lock);
    }
    return process.attached;
}

/* False in a vfork child, which shares its parent's memory. */
bool process_is_this_one(void)
{
    return LOAD(process.tried) && process.attached && page->header.pid == (uint32_t)getpid();
}

void report_full_table(const char *what)
{
    for (size_t i = 0; i < COUNT_OF(process.full_tables); i++) {
        const char *known = NULL;
        if (__atomic_compare_exchange_n(&process.full_tables[i], &known, what, false,
                                        __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
            EMIT(table_full, .what = what);
        if (!known || known == what)
            return;
    }
}

void process_report_raw_fork(void)
{
    preload->report_gap("it called CUDA after _Fork or clone, and went unrecorded", NULL);
}

void forks_hold_off(void)
{
    if (holds_on_forks++)
        return;
    /* The lock prefers readers, and a stream of them would starve a fork. */
    while (LOAD(process.forks_waiting))
        pause_for(50 * MICROSECOND);
    pthread_rwlock_rdlock(&process.forking);
}

void forks_allow(void)
{
    if (!--holds_on_forks)
        pthread_rwlock_unlock(&process.forking);
}

static void before_fork(void)
{
    struct timespec deadline = to_time_of_day(now() + FORK_PATIENCE);
    ADD(process.forks_waiting, 1);
    has_fork_lock = !holds_on_forks && pthread_rwlock_timedwrlock(&process.forking, &deadline) == 0;
    ADD(process.forks_waiting, -1);
    holds_on_forks++; /* a fork handler of the program's may call CUDA */
    ust_before_fork();
}

static void after_fork_in_parent(void)
{
    ust_after_fork_in_parent();
    holds_on_forks--;
    if (has_fork_lock)
        pthread_rwlock_unlock(&process.forking);
}

/* The parent's tables may be half updated, so they are not freed, only kept from a leak checker. */
static void start_over(void)
{
    static void *volatile inherited;
    size_t size = (uintptr_t)__stop_per_process - (uintptr_t)__start_per_process;
    void **copy = malloc(sizeof *copy + size);
    if (copy) {
        memcpy(copy + 1, __start_per_process, size);
        *copy = inherited;
        inherited = copy;
    }
    memset(__start_per_process, 0, size);
}

static void after_fork_in_child(void)
{
    if (page)
        parent = page->header.process;
    page_drop();
    start_over();
    holds_on_forks--;
    process.inherited_locks = !has_fork_lock;
    struct thread_link *link = preload->link();
    link->thread = NULL;
    link->counts = NULL;
    ust_after_fork_in_child();
}

void process_watch_forks(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
