/*
 * A program that the loader refuses runs no code of ours. So whoever starts a program leaves a
 * note, and the program's own preload removes it. What remains is checked after the run.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "format/trace_layout.h"
#include "preload/notify/load_log.h"
#include "preload/notify/load_log_writer.h"
#include "preload/notify/process_event.h"
#include "preload/preload.h"

/* The note's name until posix_spawn has told the child's id. */
#define SPAWN_SUFFIX ".spawn"

/* Static programs leave their notes behind. A tmpfs folder's size is 20 for each file. */
enum { FOLDER_SIZE_MAX = 20 * 2048 };

#define FUNCTIONS(F) F(execve) F(execv) F(execvp) F(execvpe) F(posix_spawn) F(posix_spawnp)

static struct {
#define DECLARE(name) __typeof__(&name) name;
    FUNCTIONS(DECLARE)
    bool found;
} next;

/* Early, because exec is called where dlsym must not be. */
__attribute__((constructor)) static void find_next(void)
{
    if (next.found)
        return;
#define FIND(name) next.name = dlsym(RTLD_NEXT, #name);
    FUNCTIONS(FIND)
    next.found = true;
}

void starts_confirm(void)
{
    /* In this order, since the parent may be renaming the first to the second. */
    struct load_log_path path;
    const char *program = (const char *)getauxval(AT_EXECFN);
    load_log_path_init(&path, (uint64_t)getppid(), load_log_hash(basename(program ? program : "")),
                       SPAWN_SUFFIX);
    load_log_remove(&path);
    load_log_path_init(&path, (uint64_t)getpid(), 0, START_SUFFIX);
    load_log_remove(&path);
    process_event_send((struct process_event){.kind = PROC_STARTED}, NULL);
    find_next();
    wait_kill_prepare();
}

static const char *variable(char *const *environment, const char *name)
{
    size_t length = strlen(name);
    for (; environment && *environment; environment++)
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return *environment + length + 1;
    return NULL;
}

static bool will_confirm(char *const *environment)
{
    const char *pages = variable(environment, ENV_PAGES);
    const char *preloads = variable(environment, "LD_PRELOAD");
    return pages && preloads && strcmp(pages, preload.settings.pages) == 0 &&
           strstr(preloads, PRELOAD_FILE);
}

/* Another folder means a run within this one. */
static enum missing_env find_lack(char *const *environment)
{
    const char *preloads = variable(environment, "LD_PRELOAD");
    if (!preloads || !strstr(preloads, PRELOAD_FILE))
        return LACKS_PRELOAD;
    const char *pages = variable(environment, ENV_PAGES);
    if (!pages || !*pages)
        return LACKS_PAGES;
    return settings_read() && strcmp(pages, preload.settings.pages) != 0 ? LACKS_OUR_PAGES
                                                                         : LACKS_NOTHING;
}

static void tell_launcher(pid_t pid, const char *program, char *const *environment, uint64_t time)
{
    if (program)
        process_event_send((struct process_event){PROC_EXEC, .other = pid,
                                                  .value = find_lack(environment), .time = time},
                           program);
}

static void write_note(const struct load_log_path *path, const char *program, bool search,
                       char *const *environment)
{
    static const char *const names[] = {LOAD_LOG_VARIABLES};
    struct stat folder;
    if (!will_confirm(environment) ||
        syscall(SYS_newfstatat, AT_FDCWD, preload.settings.pages, &folder, 0) != 0 ||
        folder.st_size > FOLDER_SIZE_MAX)
        return;
    int file = load_log_open(path, O_TRUNC);
    if (file < 0)
        return;
    load_log_write(file,
                   (struct record){RECORD_PROGRAM, .name = program, .path = search ? "" : program});
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        /* The search for the program goes by the caller's PATH. */
        const char *value = variable(strcmp(names[i], "PATH") ? environment : environ, names[i]);
        if (value)
            load_log_write(file, (struct record){RECORD_VARIABLE, .name = names[i], .text = value});
    }
    load_log_close(file);
}

/* glibc declares that `program` is never null, but the kernel answers one with an error. */
static void announce(struct load_log_path *path, const char *volatile program, bool search,
                     bool spawn, char *const *environment)
{
    int saved = errno;
    find_next();
    path->text[0] = 0;
    if (program && settings_read()) {
        load_log_path_init(path, (uint64_t)getpid(), spawn ? load_log_hash(basename(program)) : 0,
                           spawn ? SPAWN_SUFFIX : START_SUFFIX);
        write_note(path, program, search, environment);
    }
    const struct recorder *recorder = recorder_loaded();
    if (!spawn && recorder && !this_thread.busy)
        recorder->before_exec();
    if (!spawn) {
        libraries_ending(-1);
        tell_launcher(getpid(), program, environment, 0);
    }
    errno = saved;
}

/* `child` is 0 if nothing was started. */
static int conclude(const struct load_log_path *path, int result, pid_t child)
{
    int saved = errno;
    if (path->text[0] && child) {
        struct load_log_path final;
        load_log_path_init(&final, (uint64_t)child, 0, START_SUFFIX);
        syscall(SYS_rename, path->text, final.text);
    } else if (path->text[0]) {
        load_log_remove(path);
    }
    errno = saved;
    return result;
}

#define EXEC(function, search, environment, ...)                                                   \
    struct load_log_path note;                                                                     \
    announce(&note, program, search, false, environment);                                          \
    int result = next.function(program, __VA_ARGS__);                                              \
    process_event_send((struct process_event){.kind = PROC_EXEC_FAILED}, NULL);                    \
    return conclude(&note, result, 0)

EXPORTED int execve(const char *program, char *const words[], char *const environment[])
{
    EXEC(execve, false, environment, words, environment);
}

EXPORTED int execv(const char *program, char *const words[])
{
    EXEC(execv, false, environ, words);
}

EXPORTED int execvp(const char *program, char *const words[])
{
    EXEC(execvp, true, environ, words);
}

EXPORTED int execvpe(const char *program, char *const words[], char *const environment[])
{
    EXEC(execvpe, true, environment, words, environment);
}

/* Leaves `rest` just past the null that ends the words. */
#define GATHER_WORDS(first)                                                                        \
    va_list rest;                                                                                  \
    size_t count = 1;                                                                              \
    va_start(rest, first);                                                                         \
    while (va_arg(rest, char *))                                                                   \
        count++;                                                                                   \
    va_end(rest);                                                                                  \
    char *words[count + 1];                                                                        \
    words[0] = (char *)(first);                                                                    \
    va_start(rest, first);                                                                         \
    for (size_t i = 1; i <= count; i++)                                                            \
    words[i] = va_arg(rest, char *)

EXPORTED int execl(const char *program, const char *first, ...)
{
    GATHER_WORDS(first);
    va_end(rest);
    return execv(program, words);
}

EXPORTED int execlp(const char *program, const char *first, ...)
{
    GATHER_WORDS(first);
    va_end(rest);
    return execvp(program, words);
}

EXPORTED int execle(const char *program, const char *first, ...)
{
    GATHER_WORDS(first);
    char *const *environment = va_arg(rest, char *const *);
    va_end(rest);
    return execve(program, words, environment);
}

#define SPAWN(function, search)                                                                    \
    EXPORTED int function(                                                                         \
        pid_t *child, const char *program, const posix_spawn_file_actions_t *actions,              \
        const posix_spawnattr_t *attributes, char *const words[], char *const environment[])       \
    {                                                                                              \
        struct load_log_path note;                                                                 \
        pid_t unwanted = 0, *pid = child ? child : &unwanted;                                      \
        announce(&note, program, search, true, environment);                                       \
        uint64_t time = load_log_time();                                                           \
        int result = next.function(pid, program, actions, attributes, words, environment);         \
        if (result == 0)                                                                           \
            tell_launcher(*pid, program, environment, time);                                       \
        return conclude(&note, result, result ? 0 : *pid);                                         \
    }

SPAWN(posix_spawn, false)
SPAWN(posix_spawnp, true)
