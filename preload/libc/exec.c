/*
 * A program that is static, or that the loader refuses, runs no code of ours. So whoever starts a
 * program says so, and the launcher looks into those whose preload does not report.
 *
 * All of this may run in a signal handler or a vfork child, so it allocates only on the stack.
 */
#include <dlfcn.h>
#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>

#include "format/proc_stat.h"
#include "format/trace_layout.h"
#include "preload/libc/sandbox.h"
#include "preload/libc/wrappers.h"
#include "preload/notify/load_log.h"
#include "preload/notify/process_event.h"
#include "preload/preload.h"

#define FUNCTIONS(F) F(execve) F(execvpe) F(fexecve) F(posix_spawn) F(posix_spawnp) F(chroot)
#define PRELOAD_VARIABLE "LD_PRELOAD"

enum { TEXT_SIZE = 1024, WORDS_MAX = 32 };

static struct {
#define DECLARE(name) __typeof__(&name) name;
    FUNCTIONS(DECLARE)
    bool found;
} next;

static const char *own_file; /* as the loader found it */
static char root[PATH_MAX];  /* where chroot() has taken the process, as the launcher sees it */

struct start {
    const char *volatile program; /* glibc declares it never null, but the kernel allows that */
    char *const *words, *const *environment;
    bool search;           /* PATH */
    const int *descriptor; /* for fexecve() */
    pid_t *child;          /* for posix_spawn(), like the next two */
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

/* Before glibc 2.36, dlsym finds the first version, which gives any file it cannot run to sh. */
static void *current_spawn(const char *name, void *found)
{
#ifdef __x86_64__
    if (found == dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5"))
        return dlvsym(RTLD_NEXT, name, "GLIBC_2.15");
#endif
    (void)name;
    return found;
}

__attribute__((constructor)) void exec_prepare(void)
{
    if (next.found)
        return;
#define FIND(name) next.name = next_function(#name);
    FUNCTIONS(FIND)
    next.posix_spawn = current_spawn("posix_spawn", next.posix_spawn);
    next.posix_spawnp = current_spawn("posix_spawnp", next.posix_spawnp);
    Dl_info self;
    own_file = dladdr(&next, &self) ? self.dli_fname : NULL;
    next.found = true;
}

static char *variable(char *const *environment, const char *name)
{
    size_t length = strlen(name);
    for (; environment && *environment; environment++)
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return *environment + length + 1;
    return NULL;
}

static bool names_preload(char *const *environment)
{
    const char *list = variable(environment, PRELOAD_VARIABLE);
    return list && strstr(list, PRELOAD_FILE);
}

static void remove_preload(char *list)
{
    for (char *name; (name = strstr(list, PRELOAD_FILE));) {
        char *entry = name, *rest = name + strlen(PRELOAD_FILE);
        while (entry > list && entry[-1] != ':' && entry[-1] != ' ')
            entry--;
        memmove(entry, rest, strlen(rest) + 1);
    }
}

static bool can_access(const char *path, int mode)
{
    return syscall(SYS_faccessat, AT_FDCWD, path, mode) == 0;
}

/* The loader would print an error, or the new program's preload would not know of the filter. */
static bool preload_would_harm(void)
{
    return !sandbox_allows_recorder() || (own_file && !can_access(own_file, R_OK));
}

static enum obstacle find_obstacle(char *const *environment, bool harmful)
{
    const char *pages = variable(environment, ENV_PAGES);
    if (!names_preload(environment))
        return OBSTACLE_NO_PRELOAD_VARIABLE;
    if (!pages || !*pages)
        return OBSTACLE_NO_PAGES_VARIABLE;
    if (strcmp(pages, preload.settings.pages) != 0)
        return OBSTACLE_INNER_RUN;
    if (!sandbox_allows_recorder())
        return OBSTACLE_SANDBOX;
    enum obstacle obstacle = process_event_obstacle();
    return harmful && obstacle != OBSTACLE_OTHER_USER ? OBSTACLE_OTHER_ROOT : obstacle;
}

/* Appends the path of the executable that the word names, if there is one, and a newline. */
static void add_if_executable(char list[TEXT_SIZE], const char *word, size_t length)
{
    char *end = strchr(list, 0);
    bool is_path = memchr(word, '/', length);
    for (const char *folder = is_path ? "" : variable(environ, "PATH"); folder;) {
        size_t size = strcspn(folder, ":");
        if (size + length + sizeof "/\n" > (size_t)(list + TEXT_SIZE - end))
            break;
        char *stop = mempcpy(stpcpy(mempcpy(end, folder, size), size ? "/" : ""), word, length);
        *stop = 0;
        if (can_access(end, X_OK)) {
            stpcpy(stop, "\n");
            return;
        }
        folder = folder[size] ? folder + size + 1 : NULL;
    }
    *end = 0;
}

/* A shell or a tool such as setpriv has what it will run among its arguments. Only executables are
 * sent, since the other words may be secrets. */
__attribute__((noinline)) static void send_with_executables(struct process_event *event,
                                                            char *const *words)
{
    static const char separators[] = " \t\n;&|()'\"";
    char list[TEXT_SIZE] = "";
    size_t count = 0;
    for (size_t i = 1; words && words[0] && words[i]; i++) {
        for (const char *word = words[i];
             *(word += strspn(word, separators)) && count++ < WORDS_MAX;) {
            size_t length = strcspn(word, separators);
            if (*word != '-')
                add_if_executable(list, word, length);
            word += length;
        }
    }
    event->message = list;
    process_event_send_with_cwd(event);
    event->message = NULL;
}

static void send_exec(const struct start *start, pid_t child, enum obstacle obstacle, uint64_t time)
{
    const char *bind_now = variable(start->environment, "LD_BIND_NOW");
    struct process_event event = {.kind = PROC_EXEC,
                                  .time = time,
                                  .exec = {.child = child,
                                           .user = obstacle == OBSTACLE_OTHER_USER ? getuid() : 0,
                                           .obstacle = obstacle,
                                           .bind_now = bind_now && *bind_now},
                                  .name = start->program,
                                  .path = start->search ? NULL : start->program,
                                  .requester = root,
                                  .library_path = variable(start->environment, "LD_LIBRARY_PATH"),
                                  .preload = variable(start->environment, PRELOAD_VARIABLE),
                                  /* The search goes by the caller's PATH. */
                                  .search_path = start->search ? variable(environ, "PATH") : NULL};
    if (obstacle && SANDBOX_ALLOWS(SYS_faccessat))
        send_with_executables(&event, start->words);
    else
        process_event_send_with_cwd(&event);
}

static int call_next(const struct start *start, char *const *environment)
{
    if (start->child)
        return (start->search ? next.posix_spawnp
                              : next.posix_spawn)(start->child, start->program, start->actions,
                                                  start->attributes, start->words, environment);
    if (start->descriptor)
        return next.fexecve(*start->descriptor, start->words, environment);
    return (start->search ? next.execvpe : next.execve)(start->program, start->words, environment);
}

__attribute__((noinline)) static int call_next_without_preload(const struct start *start)
{
    const char *theirs =
        variable(start->environment, PRELOAD_VARIABLE) - strlen(PRELOAD_VARIABLE "=");
    char ours[strlen(theirs) + 1];
    remove_preload((char *)memcpy(ours, theirs, sizeof ours) + strlen(PRELOAD_VARIABLE "="));
    size_t count = 0;
    while (start->environment[count])
        count++;
    char *environment[count + 1];
    for (size_t i = 0; i <= count; i++)
        environment[i] = start->environment[i] == theirs ? ours : start->environment[i];
    return call_next(start, environment);
}

static int start_program(const struct start *start)
{
    int saved = errno;
    exec_prepare();
    if (!start->program || !settings_read())
        return call_next(start, start->environment);

    bool harmful = names_preload(start->environment) && preload_would_harm();
    enum obstacle obstacle = find_obstacle(start->environment, harmful);
    if (!start->child) {
        const struct recorder *recorder = recorder_loaded();
        if (recorder)
            recorder->before_exec();
        libraries_ending(EXIT_BY_EXEC);
        send_exec(start, own_pid(), obstacle, 0);
    }
    uint64_t time = process_event_time();
    errno = saved;
    int result = harmful ? call_next_without_preload(start) : call_next(start, start->environment);
    saved = errno;
    if (!start->child)
        process_event_send(&(struct process_event){.kind = PROC_EXEC_FAILED});
    else if (result == 0)
        send_exec(start, *start->child, obstacle, time);
    errno = saved;
    return result;
}

void announce_shell(const char *command)
{
    if (!command || !settings_read())
        return;
    int saved = errno;
    bool harmful = names_preload(environ) && preload_would_harm();
    enum obstacle obstacle = find_obstacle(environ, harmful);
    char *words[] = {"sh", (char *)command, NULL};
    if (obstacle)
        send_exec(&(struct start){"/bin/sh", words, environ, .search = false}, 0, obstacle, 0);
    /* For good: neither a root nor a filter is left again. */
    const char *theirs = harmful ? getenv(PRELOAD_VARIABLE) : NULL;
    if (theirs) {
        char ours[strlen(theirs) + 1];
        remove_preload(memcpy(ours, theirs, sizeof ours));
        setenv(PRELOAD_VARIABLE, ours, true);
    }
    errno = saved;
}

EXPORTED int chroot(const char *folder)
{
    exec_prepare();
    int saved = errno;
    char real[PATH_MAX];
    bool known = sandbox_allows_recorder() && realpath(folder, real);
    errno = saved;
    int result = next.chroot(folder);
    if (result == 0 && known && strlen(root) + strlen(real) < sizeof root)
        stpcpy(strchr(root, 0), real);
    return result;
}

EXPORTED int execve(const char *program, char *const words[], char *const environment[])
{
    return start_program(&(struct start){program, words, environment, .search = false});
}

EXPORTED int execv(const char *program, char *const words[])
{
    return execve(program, words, environ);
}

EXPORTED int execvpe(const char *program, char *const words[], char *const environment[])
{
    return start_program(&(struct start){program, words, environment, .search = true});
}

EXPORTED int execvp(const char *program, char *const words[])
{
    return execvpe(program, words, environ);
}

EXPORTED int fexecve(int descriptor, char *const words[], char *const environment[])
{
    int saved = errno;
    char link[PROC_PATH_SIZE], program[TEXT_SIZE] = "";
    proc_path_of(link, "/proc/self/fd/", (unsigned)descriptor, "");
    if (!SANDBOX_ALLOWS(CPU_SYS_READLINK) || readlink(link, program, sizeof program - 1) < 0)
        stpcpy(program, "a program");
    errno = saved;
    return start_program(&(struct start){program, words, environment, .descriptor = &descriptor});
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
        pid_t unwanted = 0;                                                                        \
        return start_program(&(struct start){program, words, environment, search, NULL,            \
                                             child ? child : &unwanted, actions, attributes});     \
    }

SPAWN(posix_spawn, false)
SPAWN(posix_spawnp, true)
