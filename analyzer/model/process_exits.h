/* How processes ended, as the launcher saw it. It stores these, and the rule on deaths reads them.
 */
#ifndef CUTRACE_ANALYZER_MODEL_PROCESS_EXITS_H
#define CUTRACE_ANALYZER_MODEL_PROCESS_EXITS_H

#include <jansson.h>

#include "analyzer/model/model.h"

/* Exit codes: timeout(1)'s, and a shell's for a signal, less its number. */
enum { TIMED_OUT = 124, SIGNALLED = 128 };

/* Stored as numbers, like the next, so new ones go at the end. */
enum sender {
    SENDER_UNKNOWN, /* the kernel, the process through raise(), or somebody outside the job */
    SENDER_SELF,
    SENDER_ANCESTOR,
    SENDER_OF_GROUP, /* a process of the job, to a whole process group */
    SENDER_OTHER,    /* any other process of the job */
    SENDER_USER,     /* whoever signalled cutrace as well */
    SENDER_CUTRACE,
};

/* Whose count of out-of-memory kills rose as it died. */
enum oom_scope { OOM_SCOPE_NONE, OOM_SCOPE_HOST, OOM_SCOPE_CGROUP };

/* Times are CLOCK_MONOTONIC nanoseconds, and sizes are bytes. 0 means unknown. */
#define PROCESS_EXIT_NUMBERS(F)                                                                    \
    F(int, pid)                                                                                    \
    F(int, parent)                                                                                 \
    F(uint64_t, began) /* when it first asked for a CUDA library; 0 if it never did */             \
    F(uint64_t, ended)                                                                             \
    F(int, signal)                                                                                 \
    F(int, code)      /* with a signal: its handler for that signal exited so */                   \
    F(int, exit_code) /* of a plain exit with a failure, which is no death */                      \
    F(enum sender, sender)                                                                         \
    F(int, sender_pid)                                                                             \
    F(enum oom_scope, shortage)                                                                    \
    F(uint64_t, size) /* resident, when last seen */                                               \
    F(uint64_t, limit)                                                                             \
    F(uint64_t, available) /* on the host */                                                       \
    F(uint64_t, total)
#define PROCESS_EXIT_FLAGS(F)                                                                      \
    F(bool, forked)         /* from a process that had asked for a CUDA library */                 \
    F(bool, death_test)     /* of GoogleTest */                                                    \
    F(bool, replaced)       /* by another program, which is what died */                           \
    F(bool, parent_joined)  /* the parent had asked for a CUDA library */                          \
    F(bool, with_parent)    /* which ended just then */                                            \
    F(bool, tied)           /* it had asked for a signal in that case */                           \
    F(bool, told_to_end)    /* shortly before, from above */                                       \
    F(bool, unseen_senders) /* the parent's signals cannot be seen, or news was lost */
#define PROCESS_EXIT_NAMES(F) F(name) F(parent_name) F(sender_name)

enum { PROCESS_EXIT_NAME_SIZE = 16 };

struct process_exit {
#define PROCESS_EXIT_MEMBER(type, member) type member;
    PROCESS_EXIT_NUMBERS(PROCESS_EXIT_MEMBER)
    PROCESS_EXIT_FLAGS(PROCESS_EXIT_MEMBER)
#define PROCESS_EXIT_NAME(member) char member[PROCESS_EXIT_NAME_SIZE];
    PROCESS_EXIT_NAMES(PROCESS_EXIT_NAME)
};

struct process_exits {
    GPtrArray *deaths; /* struct life: those that did not simply exit, earliest first */
    GPtrArray *exits;  /* likewise, those with a CUDA library that exited with a failure */
    GPtrArray *gaps;   /* struct gap: processes that went unrecorded */
    uint64_t ended;    /* when the command did, or 0 */
};

json_t *process_exit_to_json(const struct process_exit *process_exit);

/* Read at first use. Older traces have none. */
const struct process_exits *trace_process_exits(const struct trace *trace);

/* The process's end among the deaths or the exits, or NULL. */
const struct process_exit *process_exits_find(const GPtrArray *list, const struct process *process);

#endif
