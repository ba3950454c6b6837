/* How processes ended and who ended them, worked out from the process events. */
#ifndef CUTRACE_ANALYZER_MODEL_PROCESS_EXITS_H
#define CUTRACE_ANALYZER_MODEL_PROCESS_EXITS_H

#include "analyzer/model/model.h"
#include "format/process_event.h"

/* Exit codes: timeout(1)'s, and a shell's for a signal, less its number. */
enum { TIMED_OUT = 124, SIGNALLED = 128 };

/* Format 2 stored these numbers, like the next, so new ones go at the end. */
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
struct process_exit {
    int pid, parent;
    uint64_t began; /* when it first asked for a CUDA library; 0 if it never did */
    uint64_t ended;
    int signal;
    int code;      /* with a signal: its handler for that signal exited so */
    int exit_code; /* of a plain exit with a failure, which is no death */
    enum sender sender;
    int sender_pid;
    enum oom_scope oom_scope;
    uint64_t size;                    /* resident, when last seen */
    uint64_t limit, available, total; /* its cgroup's, and the host's */
    bool forked;                      /* from a process that had asked for a CUDA library */
    bool death_test;                  /* of GoogleTest */
    bool replaced;                    /* by another program, which is what died */
    bool parent_uses_cuda;
    bool parent_ended;   /* just then */
    bool has_pdeathsig;  /* it had asked for a signal in that case */
    bool told_to_end;    /* shortly before, by another process */
    bool unseen_senders; /* the parent's signals cannot be seen, or events were lost */
    const char *name, *parent_name, *sender_name; /* never NULL */
};

struct process_exits {
    GPtrArray *deaths; /* struct process_exit: those that did not simply exit, earliest first */
    GPtrArray *exits;  /* likewise, those with a CUDA library that exited with a failure */
    uint64_t ended;    /* when the command did, or 0 */
};

/* Once the trace has all its process events. */
void process_exits_derive(struct trace *trace);
/* Copies it to the end of the deaths or the exits. */
void process_exits_add(struct trace *trace, const struct process_exit *process_exit);

/* The process's end among the deaths or the exits, or NULL. */
const struct process_exit *process_exits_find(const GPtrArray *list, const struct process *process);

#endif
