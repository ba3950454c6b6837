#include "preload/libc/sandbox.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <stdint.h>
#include <string.h>

#include "format/host/old_glibc.h"

enum { CALLS = 512 };

static bool filtered;
static bool fatal[CALLS];

/* What the filter's accumulator can hold when it reaches an instruction. */
enum accumulator { UNREACHED, HOLDS_NUMBER = 1, HOLDS_ARCH = 2, HOLDS_ANYTHING = 3 };

static bool is_fatal(uint32_t result)
{
    uint32_t action = result & SECCOMP_RET_ACTION_FULL;
    return action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG &&
           action != SECCOMP_RET_ERRNO && action != SECCOMP_RET_TRACE &&
           action != SECCOMP_RET_USER_NOTIF;
}

static bool is_true(const struct sock_filter *jump, uint32_t value)
{
    switch (BPF_OP(jump->code)) {
    case BPF_JEQ:
        return value == jump->k;
    case BPF_JGT:
        return value > jump->k;
    case BPF_JGE:
        return value >= jump->k;
    default:
        return value & jump->k;
    }
}

static enum accumulator after_step(const struct sock_filter *step, enum accumulator before)
{
    if (step->code == (BPF_LD | BPF_W | BPF_ABS) && step->k == offsetof(struct seccomp_data, nr))
        return HOLDS_NUMBER;
    if (step->code == (BPF_LD | BPF_W | BPF_ABS) && step->k == offsetof(struct seccomp_data, arch))
        return HOLDS_ARCH;
    int class = BPF_CLASS(step->code);
    return class == BPF_LDX || class == BPF_ST || class == BPF_STX ? before : HOLDS_ANYTHING;
}

/* Follows both ways from a test of an argument. The kernel has checked that jumps go forwards and
 * stay inside, and that the last step returns. */
static bool can_kill(const struct sock_fprog *filter, uint32_t call)
{
    uint8_t states[filter->len];
    memset(states, UNREACHED, sizeof states);
    states[0] = HOLDS_ANYTHING;
    for (size_t i = 0; i < filter->len; i++) {
        const struct sock_filter *step = &filter->filter[i];
        uint8_t state = states[i];
        if (state == UNREACHED)
            continue;
        if (BPF_CLASS(step->code) == BPF_RET) {
            if (BPF_RVAL(step->code) != BPF_K || is_fatal(step->k))
                return true;
        } else if (BPF_CLASS(step->code) != BPF_JMP) {
            states[i + 1] |= after_step(step, state);
        } else if (BPF_OP(step->code) == BPF_JA) {
            states[i + 1 + step->k] |= state;
        } else {
            bool known = state != HOLDS_ANYTHING && BPF_SRC(step->code) == BPF_K;
            bool taken = is_true(step, state == HOLDS_NUMBER ? call : CPU_AUDIT_ARCH);
            states[i + 1 + step->jt] |= !known || taken ? state : UNREACHED;
            states[i + 1 + step->jf] |= !known || !taken ? state : UNREACHED;
        }
    }
    return false;
}

void sandbox_add_filter(const struct sock_fprog *filter)
{
    for (uint32_t call = 0; call < CALLS; call++)
        if (!filter || can_kill(filter, call))
            __atomic_store_n(&fatal[call], true, __ATOMIC_RELAXED);
    __atomic_store_n(&filtered, true, __ATOMIC_RELEASE);
}

bool sandbox_allows(const int *calls, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (__atomic_load_n(&fatal[calls[i]], __ATOMIC_RELAXED))
            return false;
    return true;
}

bool sandbox_allows_recorder(void)
{
    enum { CLONE3 = 435, CLOSE_RANGE = 436 }; /* which older headers lack */
    /* clang-format off */
    static const int calls[] = {
#if defined SYS_stat && !__GLIBC_PREREQ(2, 33)
        SYS_stat, SYS_lstat,
#endif
        SYS_openat, SYS_read, SYS_write, SYS_close, SYS_lseek, SYS_fcntl, SYS_flock, SYS_fstat,
        SYS_newfstatat, SYS_faccessat, CPU_SYS_READLINK, SYS_getcwd, SYS_getdents64, SYS_ftruncate,
        SYS_fallocate, SYS_fchmod, SYS_mmap, SYS_mprotect, SYS_munmap, SYS_madvise, SYS_shmat,
        SYS_shmctl, SYS_socket, SYS_connect, SYS_sendmsg, SYS_recvmsg, SYS_setsockopt, SYS_clone,
        CLONE3, CLOSE_RANGE, SYS_unshare, SYS_futex, SYS_membarrier, SYS_process_vm_readv,
        SYS_getpid, SYS_getppid, CPU_SYS_GETPGRP, SYS_gettid, SYS_getuid, SYS_geteuid, SYS_prctl,
        SYS_prlimit64, SYS_rt_sigprocmask, SYS_clock_gettime, SYS_nanosleep, SYS_clock_nanosleep,
        SYS_sched_yield, SYS_sched_getaffinity, SYS_uname, CPU_SYS_ACCESS, SYS_brk, SYS_exit,
        SYS_fstatfs, SYS_get_mempolicy, SYS_set_mempolicy, SYS_getgid, SYS_getegid, SYS_getrandom,
        SYS_ioctl, SYS_mincore, CPU_SYS_POLL, SYS_pread64, SYS_pwrite64, SYS_rseq, SYS_rt_sigaction,
        SYS_set_robust_list, SYS_sigaltstack, SYS_tgkill};
    /* clang-format on */
    return !__atomic_load_n(&filtered, __ATOMIC_ACQUIRE) ||
           sandbox_allows(calls, sizeof calls / sizeof *calls);
}
