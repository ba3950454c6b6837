#include "preload/notify/process_event.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include "format/proc_stat.h"
#include "preload/notify/load_log_writer.h"
#include "preload/preload.h"

static pid_t joined_as;
static uint64_t load_log_number_in_name;

static bool write_event(const struct iovec *parts, int count)
{
    struct load_log_path path;
    load_log_path_init(&path, 0, 0, &PROCESS_EVENTS_FILE[1]);
    /* Being a reader too, we can get no SIGPIPE. */
    long file = syscall(SYS_openat, AT_FDCWD, path.text, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return false;
    bool written = syscall(SYS_writev, file, parts, count) > 0;
    syscall(SYS_close, file);
    return written;
}

/* Apart, so that only an exec needs its stack. */
__attribute__((noinline)) static void write_with_program(struct process_event *event,
                                                         const char *program)
{
    char cwd[PROC_TEXT_MAX / 2] = "";
    if (strnlen(program, sizeof cwd) == sizeof cwd)
        program = "";
    if (*program != '/' && syscall(SYS_getcwd, cwd, sizeof cwd) < 0)
        cwd[0] = 0;
    struct iovec parts[] = {
        {event, sizeof *event}, {(void *)program, strlen(program) + 1}, {cwd, strlen(cwd) + 1}};
    event->text_size = (uint16_t)(parts[1].iov_len + parts[2].iov_len);
    write_event(parts, 3);
}

void process_event_send(struct process_event event, const char *program)
{
    if (!settings_read())
        return;
    int saved = errno;
    event.pid = getpid();
    event.time = event.time ? event.time : load_log_time();
    const char *name = program_invocation_short_name;
    if (name)
        memcpy(event.name, name, strnlen(name, sizeof event.name - 1));
    if (program)
        write_with_program(&event, program);
    else if (!write_event(&(struct iovec){&event, sizeof event}, 1) &&
             (event.kind == PROC_SIGNAL || event.kind == PROC_SIGNAL_TO_DESCENDANT))
        gap_leave_signal(&event);
    errno = saved;
}

/* GoogleTest runs one in a copy of the program, whose stderr it captures in a file of this name. */
static bool is_death_test(void)
{
    char text[256] = "", own[256] = "", path[48], digits[21];
    if (readlink("/proc/self/fd/2", text, sizeof text - 1) < 0 || !strstr(text, "captured_stream."))
        return false;
    stpcpy(stpcpy(stpcpy(path, "/proc/"), load_log_number(digits, (uint64_t)getppid())), "/exe");
    ssize_t size = readlink(path, text, sizeof text);
    return size > 0 && readlink("/proc/self/exe", own, sizeof own) == size &&
           memcmp(text, own, (size_t)size) == 0;
}

static void join(int traits)
{
    int saved = errno;
    struct process_stat self = {0};
    process_stat_read("/proc/self/stat", &self);
    int parting_signal = 0;
    syscall(SYS_prctl, PR_GET_PDEATHSIG, &parting_signal, 0, 0, 0);
    traits |= parting_signal ? TRAIT_TIED : 0;
    __atomic_store_n(&joined_as, getpid(), __ATOMIC_RELAXED);
    process_event_send(
        (struct process_event){PROC_USES_CUDA, .other = getppid(),
                               .value = traits | (is_death_test() ? TRAIT_DEATH_TEST : 0),
                               .born = self.born, .pages = self.pages, .space = process_id_space(),
                               .load_log = load_log_number_in_name},
        NULL);
    errno = saved;
}

void process_event_uses_cuda(uint64_t load_log)
{
    load_log_number_in_name = load_log;
    if (__atomic_load_n(&joined_as, __ATOMIC_RELAXED) != getpid())
        join(0);
}

static void forked(void)
{
    if (joined_as)
        join(TRAIT_FORKED);
}

__attribute__((constructor)) static void watch_forks(void)
{
    if (settings_read())
        pthread_atfork(NULL, NULL, forked);
}

/* A signal is blocked while its handler runs. With several blocked, there is no telling. */
static int fault_being_handled(void)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    sigset_t blocked;
    int found = 0, count = 0;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        if (sigismember(&blocked, faults[i])) {
            found = faults[i];
            count++;
        }
    }
    return count == 1 ? found : 0;
}

void process_event_exiting(int code)
{
    pid_t pid = __atomic_load_n(&joined_as, __ATOMIC_RELAXED);
    if (pid && pid == getpid())
        process_event_send((struct process_event){PROC_EXITING,
                                                  .other = code ? fault_being_handled() : 0,
                                                  .value = code},
                           NULL);
}
