#include "preload/notify/load_log.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "format/cuda_libraries.h"
#include "format/secrets.h"
#include "preload/elf/loaded_object.h"
#include "preload/libc/sandbox.h"
#include "preload/libc/wrappers.h"
#include "preload/notify/process_event.h"
#include "preload/preload.h"

enum { SEEN_MAX = 1024, NAME_SIZE = 512, SYMBOLS_MAX = 32, SENT_BYTES_MAX = 256 * 1024 };

#define UNDEFINED ": undefined symbol: "

/* Copies, because the loader reads them once and the program may then overwrite them. */
static char library_path[PROCESS_EVENT_TEXT_MAX], preloads[PROCESS_EVENT_TEXT_MAX];

static bool started;
static pid_t owner; /* who sent PROC_PROGRAM; a forked child sends its own */
static size_t sent_bytes;
static uint64_t seen[SEEN_MAX]; /* hashes of what was sent, so that a loop repeats nothing */
static bool running;            /* the constructors of the linked libraries are over */
static uint64_t last_load, failures;

/* Bindings probe for hundreds of functions. Past the first few, only the last is kept. */
static unsigned symbols_missed;
static struct missed_symbol {
    uint64_t time;
    char path[NAME_SIZE], name[NAME_SIZE];
} last_missed;

/* This thread's last dlopen, until its outcome is known. */
static __thread struct {
    const void *caller;
    uint64_t time;
    char name[NAME_SIZE];
} attempt __attribute__((tls_model("initial-exec")));

/* A preloaded object is initialised after the program's own libraries. */
__attribute__((constructor)) static void note_running(void)
{
    running = true;
}

static void copy_variable(char copy[PROCESS_EVENT_TEXT_MAX], const char *name)
{
    const char *value = getenv(name);
    if (value)
        memcpy(copy, value, strnlen(value, PROCESS_EVENT_TEXT_MAX - 1));
}

static uint64_t hash_text(const char *text)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
    return hash | 1;
}

static bool is_first_time(uint64_t hash)
{
    for (size_t i = 0; i < SEEN_MAX; i++) {
        uint64_t found = 0;
        if (__atomic_compare_exchange_n(&seen[(hash / 2 + i) % SEEN_MAX], &found, hash | 1, false,
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            return true;
        if (found == (hash | 1))
            return false;
    }
    return true;
}

static void send_load_event(struct process_event *event)
{
    if (__atomic_load_n(&sent_bytes, __ATOMIC_RELAXED) > SENT_BYTES_MAX) {
        report_gap("more attempts to load CUDA libraries than cutrace can list", NULL);
        return;
    }
    process_event_send_with_cwd(event);
    __atomic_fetch_add(&sent_bytes, event->size, __ATOMIC_RELAXED);
}

static void exiting(int status, void *unused)
{
    (void)unused;
    libraries_ending(status & 0xff);
}

/* Apart, so that its buffer is on the stack only this once. */
__attribute__((noinline)) static void send_program(void)
{
    char executable[PATH_MAX] = "";
    if (!SANDBOX_ALLOWS(CPU_SYS_READLINK) ||
        readlink("/proc/self/exe", executable, sizeof executable - 1) < 0)
        executable[0] = 0;
    char name[NAME_SIZE] = "";
    memcpy(name, program_invocation_name, strnlen(program_invocation_name, sizeof name - 1));
    send_load_event(&(struct process_event){.kind = PROC_PROGRAM,
                                            .name = secrets_mask_string(name),
                                            .path = executable,
                                            .library_path = library_path,
                                            .preload = preloads});
}

static void begin(void)
{
    pid_t pid = own_pid(), previous = __atomic_exchange_n(&owner, pid, __ATOMIC_RELAXED);
    if (previous == pid)
        return;
    if (previous) {
        memset(seen, 0, sizeof seen);
        sent_bytes = symbols_missed = 0;
        last_missed.time = 0;
    } else {
        on_exit(exiting, NULL);
    }
    process_event_uses_cuda();
    send_program();
}

/* The loader's name for the program itself is empty, and so it is in the events. */
struct query {
    const void *address;
    const char *name;
    size_t length;
    const char *found;
};

static int find_by_address(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    struct query *query = data;
    if (object_holds(info, (uintptr_t)query->address))
        query->found = info->dlpi_name;
    return query->found != NULL;
}

static int find_by_need(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    struct query *query = data;
    struct object object;
    if (!object_init(&object, info))
        return 0;
    for (const ElfW(Dyn) *tag = object.dynamic; tag->d_tag != DT_NULL; tag++)
        if (tag->d_tag == DT_NEEDED && strcmp(object.strings + tag->d_un.d_val, query->name) == 0)
            query->found = info->dlpi_name;
    return query->found != NULL;
}

static int find_by_path(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    const struct query *query = data;
    const char *path = *info->dlpi_name ? info->dlpi_name : program_invocation_name;
    return strlen(path) == query->length && memcmp(path, query->name, query->length) == 0;
}

static const char *requester(void)
{
    struct query query = {.address = attempt.caller};
    dl_iterate_phdr(find_by_address, &query);
    return query.found;
}

static int note_object(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    const char *path = info->dlpi_name;
    struct object object;
    if (!is_cuda_library(path) || !object_init(&object, info))
        return 0;
    begin();
    if (!is_first_time(hash_text(path)))
        return 0;
    struct query need = {.name = basename(path)};
    if (attempt.caller && strcmp(basename(attempt.name), need.name) == 0)
        need = (struct query){.name = attempt.name, .found = requester()};
    else
        dl_iterate_phdr(find_by_need, &need);
    send_load_event(&(struct process_event){.kind = PROC_LIBRARY_LOADED,
                                            .name = need.name,
                                            .path = path,
                                            .requester = need.found,
                                            .message = object.soname});
    return 0;
}

/* What NVIDIA's libraries and LTTng load says nothing of the program's progress. */
static bool is_programs_load(void)
{
    static const char *const others[] = {"libcu", "libnv", "liblttng"};
    const char *path = attempt.caller ? requester() : NULL;
    for (size_t i = 0; path && i < sizeof others / sizeof *others; i++)
        if (strncmp(basename(path), others[i], strlen(others[i])) == 0)
            return false;
    return path;
}

void libraries_loaded(void)
{
    if (!started) {
        started = true;
        process_event_send(&(struct process_event){.kind = PROC_STARTED});
        copy_variable(library_path, "LD_LIBRARY_PATH");
        copy_variable(preloads, "LD_PRELOAD");
        exec_prepare();
        wait_kill_prepare();
        syscall_prepare();
        dlopen_prepare();
    }
    dl_iterate_phdr(note_object, NULL);
    if (__atomic_load_n(&owner, __ATOMIC_RELAXED) && is_programs_load())
        __atomic_store_n(&last_load, attempt.time, __ATOMIC_RELAXED);
    attempt.caller = NULL;
}

static void note_attempt(enum process_event_kind kind, bool bind_now, const char *message)
{
    /* What a forked child inherited, and any library that has no start file to announce it. */
    const void *caller = attempt.caller;
    const char *path = requester();
    attempt.caller = NULL;
    dl_iterate_phdr(note_object, NULL);
    attempt.caller = caller;
    begin();
    /* After a failure, a library that is asked for again may be the fallback. */
    uint64_t phase =
        running + (kind == PROC_DLOPEN ? 2 * __atomic_load_n(&failures, __ATOMIC_RELAXED) : 0);
    if (!is_first_time(hash_text(attempt.name) * 31 +
                       (hash_text(message) + phase * 2 + bind_now) * 2 + (uintptr_t)path)) {
        /* Only the first time is sent, and the program is still trying. */
        __atomic_store_n(&last_load, 0, __ATOMIC_RELAXED);
        return;
    }
    if (kind == PROC_DLOPEN_FAILED)
        __atomic_fetch_add(&failures, 1, __ATOMIC_RELAXED);
    send_load_event(
        &(struct process_event){.kind = kind,
                                .time = attempt.time,
                                .dlopen = {.bind_now = bind_now, .while_starting = !running},
                                .name = attempt.name,
                                .requester = path,
                                .message = message});
}

void libraries_opening(const char *name, int flags, const void *caller)
{
    attempt.caller = NULL;
    if (!started || !name || flags & RTLD_NOLOAD || strlen(name) >= sizeof attempt.name)
        return;
    attempt.caller = caller;
    attempt.time = process_event_time();
    memcpy(attempt.name, name, strlen(name) + 1);
    if (is_cuda_library(name))
        note_attempt(PROC_DLOPEN, flags & RTLD_NOW, "");
}

bool libraries_awaiting_reason(void)
{
    return attempt.caller;
}

static bool is_cuda_symbol(const char *symbol)
{
    symbol += strspn(symbol, "_");
    return is_cuda_stem(symbol) || strncmp(symbol, "cuda", 4) == 0 ||
           strncmp(symbol, "nccl", 4) == 0 || strncmp(symbol, "nvml", 4) == 0 ||
           (strncmp(symbol, "cu", 2) == 0 && symbol[2] >= 'A' && symbol[2] <= 'Z');
}

static bool is_cuda_failure(const char *message)
{
    const char *symbol = strstr(message, UNDEFINED);
    bool related =
        is_cuda_library(attempt.name) || (symbol && is_cuda_symbol(symbol + strlen(UNDEFINED)));
    for (const char *at = message; !related && (at = strstr(at, "lib")); at++)
        related = is_cuda_stem(at + 3);
    if (!related || !symbol)
        return related;
    /* dlsym uses the same words, but of an object that is still loaded. */
    struct query query = {.name = message, .length = (size_t)(symbol - message)};
    return !dl_iterate_phdr(find_by_path, &query);
}

static void send_missed(const struct missed_symbol *missed)
{
    send_load_event(&(struct process_event){.kind = PROC_DLSYM_FAILED,
                                            .time = missed->time,
                                            .name = missed->name,
                                            .path = missed->path});
}

static void note_if_dlsym(const char *message)
{
    const char *words = strstr(message, UNDEFINED);
    if (!words)
        return;
    const char *name = words + strlen(UNDEFINED);
    struct query query = {.name = message, .length = (size_t)(words - message)};
    size_t length = strcspn(name, ",");
    if (query.length >= NAME_SIZE || length >= NAME_SIZE)
        return;
    struct missed_symbol missed = {0};
    memcpy(missed.path, message, query.length);
    memcpy(missed.name, name, length);
    if (!is_cuda_library(missed.path) || !dl_iterate_phdr(find_by_path, &query))
        return;
    dl_iterate_phdr(note_object, NULL);
    begin();
    missed.time = process_event_time(); /* after the load, which may have been noted only now */
    if (__atomic_fetch_add(&symbols_missed, 1, __ATOMIC_RELAXED) < SYMBOLS_MAX)
        send_missed(&missed);
    else
        last_missed = missed; /* a race may mix two names, but each text still ends in NUL */
}

void libraries_note_dlerror(const char *message)
{
    if (attempt.caller && message && is_cuda_failure(message))
        note_attempt(PROC_DLOPEN_FAILED, false, message);
    else if (started && message)
        note_if_dlsym(message);
    attempt.caller = NULL;
}

void libraries_ending(int code)
{
    bool has_loads = __atomic_load_n(&owner, __ATOMIC_RELAXED) && owner == own_pid();
    if (has_loads && last_missed.time)
        send_missed(&last_missed);
    if (has_loads || code != EXIT_BY_EXEC)
        process_event_exiting(code, __atomic_load_n(&last_load, __ATOMIC_RELAXED));
}
