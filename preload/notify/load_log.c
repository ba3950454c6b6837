#include "preload/notify/load_log.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "preload/elf/loaded_object.h"
#include "preload/notify/load_log_writer.h"
#include "preload/notify/process_event.h"
#include "preload/preload.h"

enum { SEEN_MAX = 512, VARIABLES_SIZE = 32 * 1024, NAME_SIZE = 512, SYMBOLS_MAX = 32 };

#define UNDEFINED ": undefined symbol: "

static const char *const variable_names[] = {"LD_LIBRARY_PATH", "LD_PRELOAD"};
enum { VARIABLE_COUNT = sizeof variable_names / sizeof *variable_names };

/* Copies, because the loader reads them once and the program may then overwrite them. */
static const char *variables[VARIABLE_COUNT];
static char variable_storage[VARIABLES_SIZE];

static uint64_t started;
static pid_t owner; /* of the journal; a forked child begins its own */
static size_t written;
static uint64_t seen[SEEN_MAX]; /* hashes of what the journal has, so that a loop cannot fill it */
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

static void keep_variables(void)
{
    size_t used = 0;
    for (size_t i = 0; i < VARIABLE_COUNT; i++) {
        const char *value = getenv(variable_names[i]);
        size_t size = value ? strlen(value) + 1 : 0;
        if (size && size <= sizeof variable_storage - used) {
            variables[i] = memcpy(variable_storage + used, value, size);
            used += size;
        }
    }
}

static bool is_news(uint64_t hash)
{
    for (size_t i = 0; i < SEEN_MAX; i++) {
        uint64_t found = 0;
        if (__atomic_compare_exchange_n(&seen[(hash / 2 + i) % SEEN_MAX], &found, hash | 1, false,
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            return true;
        if (found == (hash | 1))
            return false;
    }
    return false;
}

static void append(struct record record)
{
    if (record.kind != RECORD_END && __atomic_load_n(&written, __ATOMIC_RELAXED) > LOAD_LOG_MAX)
        return;
    struct load_log_path path;
    load_log_path_init(&path, (uint64_t)getpid(), started, LOAD_LOG_SUFFIX);
    int file = load_log_open(&path, 0);
    if (file >= 0) {
        __atomic_fetch_add(&written, load_log_write(file, record), __ATOMIC_RELAXED);
        load_log_close(file);
    }
}

static void exiting(int status, void *unused)
{
    (void)unused;
    libraries_ending(status & 0xff);
    process_event_exiting(status & 0xff);
}

static void begin(void)
{
    pid_t pid = getpid(), previous = __atomic_exchange_n(&owner, pid, __ATOMIC_RELAXED);
    if (previous == pid)
        return;
    if (previous) {
        memset(seen, 0, sizeof seen);
        written = symbols_missed = 0;
        last_missed.time = 0;
    } else {
        on_exit(exiting, NULL);
        load_log_watch_starts();
    }
    process_event_uses_cuda(started);
    char executable[PATH_MAX] = "";
    if (readlink("/proc/self/exe", executable, sizeof executable - 1) < 0)
        executable[0] = 0;
    append((struct record){RECORD_PROGRAM, .name = program_invocation_name, .path = executable});
    for (size_t i = 0; i < VARIABLE_COUNT; i++)
        if (variables[i])
            append(
                (struct record){RECORD_VARIABLE, .name = variable_names[i], .text = variables[i]});
}

/* The loader's name for the program itself is empty, and so it is in the journal. */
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
    for (unsigned i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            (uintptr_t)query->address - info->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            query->found = info->dlpi_name;
    }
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
    if (!is_news(load_log_hash(path)))
        return 0;
    struct query need = {.name = basename(path)};
    if (attempt.caller && strcmp(basename(attempt.name), need.name) == 0)
        need = (struct query){.name = attempt.name, .found = requester()};
    else
        dl_iterate_phdr(find_by_need, &need);
    append((struct record){RECORD_LOAD, .name = need.name, .path = path, .requester = need.found,
                           .text = object.soname});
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
        started = load_log_time();
        starts_confirm();
        load_log_note_start();
        keep_variables();
        dlopen_prepare();
    }
    dl_iterate_phdr(note_object, NULL);
    if (__atomic_load_n(&owner, __ATOMIC_RELAXED) && is_programs_load())
        __atomic_store_n(&last_load, attempt.time, __ATOMIC_RELAXED);
    attempt.caller = NULL;
}

static void note_attempt(enum record_kind kind, const char *text)
{
    /* What a forked child inherited, and any library that has no start file to announce it. */
    const void *caller = attempt.caller;
    const char *path = requester();
    attempt.caller = NULL;
    dl_iterate_phdr(note_object, NULL);
    attempt.caller = caller;
    begin();
    /* After a failure, asking again for a library that is loaded is news: it may be the fallback.
     */
    uint64_t phase =
        running + (kind == RECORD_OPEN ? 2 * __atomic_load_n(&failures, __ATOMIC_RELAXED) : 0);
    if (!is_news(load_log_hash(attempt.name) * 31 + (load_log_hash(text) + phase) * 2 +
                 (uintptr_t)path)) {
        /* The journal has only the first time, and the program is still trying. */
        __atomic_store_n(&last_load, 0, __ATOMIC_RELAXED);
        return;
    }
    if (kind == RECORD_FAILURE)
        __atomic_fetch_add(&failures, 1, __ATOMIC_RELAXED);
    append((struct record){kind, attempt.time, .name = attempt.name,
                           .path = running ? "" : WHILE_STARTING, .requester = path, .text = text});
}

void libraries_opening(const char *name, int flags, const void *caller)
{
    attempt.caller = NULL;
    if (!started || !name || flags & RTLD_NOLOAD || strlen(name) >= sizeof attempt.name)
        return;
    attempt.caller = caller;
    attempt.time = load_log_time();
    memcpy(attempt.name, name, strlen(name) + 1);
    if (is_cuda_library(name))
        note_attempt(RECORD_OPEN, flags & RTLD_NOW ? "now" : "lazy");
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

static void append_missed(const struct missed_symbol *missed)
{
    append(
        (struct record){RECORD_SYMBOL, missed->time, .name = missed->name, .path = missed->path});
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
    missed.time = load_log_time(); /* after the load, which may have been noted only now */
    if (__atomic_fetch_add(&symbols_missed, 1, __ATOMIC_RELAXED) < SYMBOLS_MAX)
        append_missed(&missed);
    else
        last_missed = missed; /* a race may mix two names, but each text still ends in NUL */
}

void libraries_heard(const char *message)
{
    if (attempt.caller && message && is_cuda_failure(message))
        note_attempt(RECORD_FAILURE, message);
    else if (started && message)
        note_if_dlsym(message);
    attempt.caller = NULL;
}

void libraries_ending(int status)
{
    if (!__atomic_load_n(&owner, __ATOMIC_RELAXED) || owner != getpid())
        return;
    int saved = errno;
    char digits[21], time[21];
    if (last_missed.time)
        append_missed(&last_missed);
    append((struct record){
        RECORD_END, .name = load_log_number(time, __atomic_load_n(&last_load, __ATOMIC_RELAXED)),
        .text = status < 0 ? "" : load_log_number(digits, (uint64_t)status)});
    errno = saved;
}
