/*
 * What is known of a run's processes apart from their CUDA calls: how they began and ended, which
 * CUDA libraries they asked for, and what went unrecorded. Processes send these events through the
 * ring of format/event_ring.h. The launcher adds what it sees from outside, and keeps those that
 * can matter in the process log, which is a row of packed events.
 */
#ifndef CUTRACE_FORMAT_PROCESS_EVENT_H
#define CUTRACE_FORMAT_PROCESS_EVENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#include "format/time_units.h"

#define PROCESS_LOG_FILE "processes.log" /* in the pages folder */

/* Stored as numbers, like the next list, so new ones go at the end. */
enum process_event_kind {
    /* From a process, which is `pid`. */
    PROC_STARTED = 1, /* the preload runs in a new program */
    PROC_USES_CUDA,   /* it asked for a CUDA library, or is a fork of a process that had */
    PROC_EXITING,
    /* Program `name` is about to start, from the file `path` or else by `search_path`, under the
     * root folder `requester`. `message` lists executables among its arguments, one on each line.
     */
    PROC_EXEC,
    PROC_EXEC_FAILED, /* and the process goes on as it was */
    PROC_PDEATHSIG,   /* it will get `signal.number` when its parent ends */
    PROC_SIGNAL,      /* it is about to send one */
    PROC_REAPED,
    PROC_GAP, /* `name` says what went unrecorded, and `message` why */

    /* A process's attempts to load CUDA libraries. An empty `requester` is the program itself. */
    PROC_PROGRAM,        /* comes first: the program is `name`, from the file `path` */
    PROC_DLOPEN,         /* `requester` asks for `name` */
    PROC_DLOPEN_FAILED,  /* the same call failed, and `message` is dlerror's */
    PROC_LIBRARY_LOADED, /* `path`, of soname `message`, met `requester`'s need for `name` */
    PROC_DLSYM_FAILED,   /* `name` is not in the library `path` */

    /* From the launcher. */
    PROC_INTERRUPT,     /* process `pid` sent it `signal.number` */
    PROC_STOPPING_JOB,  /* it is about to kill the command */
    PROC_ENDED,         /* `name` is the parent's. A later one for the same process replaces it */
    PROC_NOT_STARTED,   /* a PROC_EXEC for process `pid` that no PROC_STARTED followed */
    PROC_UNRECORDED,    /* program `name` ran in process `pid` without a working preload */
    PROC_OOM_KILLS,     /* a count of the kernel's out-of-memory kills rose */
    PROC_LOST,          /* totals so far */
    PROC_COMMAND_ENDED, /* `pid` is the command */
};

/* Why a program is not recorded. */
enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_NO_PRELOAD_VARIABLE,
    OBSTACLE_NO_PAGES_VARIABLE,
    OBSTACLE_INNER_RUN,
    OBSTACLE_OTHER_USER,
    OBSTACLE_OTHER_ROOT, /* in which the preload's file is missing */
    OBSTACLE_ISOLATED,   /* from both rings */
    OBSTACLE_SANDBOX,
    OBSTACLE_STATIC,
    OBSTACLE_32_BIT,
    OBSTACLE_OTHER_LIBC,
    OBSTACLE_PRIVILEGED,
    OBSTACLE_OUTLIVED, /* it was still running when recording ended */
};

enum { PROCESS_NAME_SIZE = 16, NO_STATUS = -1, EXIT_BY_EXEC = -1 };

struct process_end {
    uint64_t began;   /* the time of its PROC_USES_CUDA, or 0 if it sent none */
    uint64_t born;    /* no later than when the process was made, or 0 */
    uint64_t sampled; /* when the memory's sizes and the counts of kills were read */
    uint64_t resident, limit, available, total; /* bytes: its own, its cgroup's and the host's */
    int32_t parent, group;
    int32_t status;       /* as from wait(), or NO_STATUS */
    uint32_t oom_counter; /* of its cgroup */
    uint8_t oom_counter_readable;
    uint8_t replaced;         /* by another program, which is what ended */
    uint8_t parent_uses_cuda; /* as it began */
    uint8_t parent_ended;     /* just then */
    uint8_t bypasses_libc, parent_bypasses_libc;
};

struct process_event {
    uint32_t size, checksum; /* of the packed event */
    uint32_t kind;
    int32_t pid;
    uint64_t time; /* CLOCK_MONOTONIC nanoseconds */
    char process_name[PROCESS_NAME_SIZE];
    union {
        uint64_t fixed_size[11];
        struct {
            uint64_t born, pages; /* as in struct process_stat */
            uint64_t id_space;    /* process_id_space() */
            int32_t parent;
            uint8_t forked, death_test, has_pdeathsig;
        } uses_cuda;
        struct {
            uint64_t last_load; /* of any library, or 0 if a failed attempt was repeated since */
            int32_t code;       /* or EXIT_BY_EXEC */
            int32_t fault;      /* the signal whose handler is running, or 0 */
        } exiting;
        struct {
            int32_t child; /* the sender, its new child, or 0 for system() and popen() */
            uint32_t user;
            uint8_t obstacle, bind_now;
        } exec;
        struct {
            int32_t target; /* a group if negative, and 0 if unknown */
            int32_t number;
            uint8_t to_descendant;
        } signal;
        struct {
            int32_t child; /* 0 for system() and pclose() */
            int32_t status;
        } reaped;
        struct {
            uint8_t bind_now;
            uint8_t while_starting; /* by the constructor of a linked library */
        } dlopen;
        struct process_end ended;
        struct {
            uint32_t user;
            uint8_t obstacle;
            uint8_t uses_cuda; /* by its file, its arguments or the driver in its memory */
            uint8_t interprets, is_command;
        } unrecorded;
        struct {
            uint32_t counter; /* OOM_COUNTER_HOST, or a cgroup's */
            uint32_t count;
        } oom_kills;
        struct {
            uint64_t events;   /* that found no room in a ring */
            uint64_t deaths;   /* of processes with a CUDA library, dropped from the log */
            uint64_t failures; /* likewise: failed exits and starts, and other deaths */
        } lost;
    };
    /* When packed, these texts follow the fields above. NULL is stored as "". */
    const char *name, *path, *requester, *message;
    const char *cwd, *library_path, *preload, *search_path; /* the last: PATH */
};

enum { OOM_COUNTER_HOST = 0 };
/* From a rise in a count to the death that it tells of: a large process takes seconds to die. */
#define OOM_KILL_DELAY_MAX (20 * SECOND)

enum {
    PROCESS_EVENT_FIXED = offsetof(struct process_event, name),
    PROCESS_EVENT_TEXTS = 8,
    PROCESS_EVENT_TEXT_MAX = 32 * 1024, /* a longer one is cut */
    PROCESS_EVENT_PARTS = 1 + 2 * PROCESS_EVENT_TEXTS + 1,
    PROCESS_EVENT_MAX = PROCESS_EVENT_FIXED + PROCESS_EVENT_TEXTS * PROCESS_EVENT_TEXT_MAX,
};

/* Sets the size and the checksum, and lists the bytes to store. Safe in a signal handler. */
void process_event_pack(struct process_event *event, struct iovec parts[PROCESS_EVENT_PARTS]);

/* False unless the bytes begin with a whole, undamaged event. Its texts point into them. */
bool process_event_unpack(const char *bytes, size_t size, struct process_event *event);

#endif
