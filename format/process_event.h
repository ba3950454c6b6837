/* What processes tell the launcher about their lives, through a FIFO in the pages folder. */
#ifndef CUTRACE_FORMAT_PROCESS_EVENT_H
#define CUTRACE_FORMAT_PROCESS_EVENT_H

#include <stdint.h>

#define PROCESS_EVENTS_FILE "0.news"
/* What the launcher makes of it, in the same folder. */
#define PROCESS_EXITS_FILE "processes.json"

enum process_event_kind {
    PROC_STARTED = 1, /* a program's preload is running */
    /* It has asked for a CUDA library, or is a fork of a process that had. `other` is its parent,
     * and `value` a set of process_trait. */
    PROC_USES_CUDA,
    PROC_EXITING,     /* `value` is its exit code, and `other` the fault being handled, or 0 */
    PROC_EXEC,        /* `other` is to run the program in the text; `value` is a missing_env */
    PROC_EXEC_FAILED, /* and the process goes on as it was */
    PROC_PDEATHSIG,   /* it will get signal `value` when its parent ends */
    /* It is about to become user `value`. `other` is set if it is being recorded already, and the
     * text has its arguments, one on each line. */
    PROC_NEW_USER,
    PROC_SIGNAL,               /* signal `value` is about to go to `other`, a group if negative */
    PROC_SIGNAL_TO_DESCENDANT, /* the same, to a descendant */
    PROC_REAPED,    /* child `other`, or 0 from system() or pclose(), had wait status `value` */
    PROC_INTERRUPT, /* from the launcher itself: `other` sent it signal `value` */
};

enum process_trait { TRAIT_FORKED = 1, TRAIT_DEATH_TEST = 2, TRAIT_TIED = 4 };
enum missing_env { LACKS_NOTHING, LACKS_PRELOAD, LACKS_PAGES, LACKS_OUR_PAGES };

/* A record is this and then `text_size` bytes, written at once. */
struct process_event {
    uint16_t kind, text_size;
    int32_t pid, other, value;
    uint64_t time;     /* CLOCK_MONOTONIC nanoseconds */
    uint64_t born;     /* for PROC_USES_CUDA, as in struct process_stat */
    uint64_t pages;    /* likewise */
    uint64_t space;    /* likewise: process_id_space() */
    uint64_t load_log; /* likewise: the number in its journal's name */
    char name[16];     /* of the sender */
};

/* Up to two NUL-terminated texts: a program, and the working folder. */
enum { PROC_TEXT_MAX = 2048 };

#endif
