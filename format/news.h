/* What processes tell the launcher about their lives, through a FIFO in the pages folder. */
#ifndef CUTRACE_FORMAT_NEWS_H
#define CUTRACE_FORMAT_NEWS_H

#include <stdint.h>

#define NEWS_NAME "0.news"
/* What the launcher makes of it, in the same folder. */
#define LIVES_NAME "processes.json"

enum news_kind {
    NEWS_STARTED = 1, /* a program's preload is running */
    /* It has asked for a CUDA library, or is a fork of a process that had. `other` is its parent,
     * and `value` a set of news_trait. */
    NEWS_JOINED,
    NEWS_LEAVING,     /* `value` is its exit code, and `other` the fault being handled, or 0 */
    NEWS_EXEC,        /* `other` is to run the program in the text; `value` is a news_lack */
    NEWS_EXEC_FAILED, /* and the process goes on as it was */
    NEWS_TIED,        /* it will get signal `value` when its parent ends */
    /* It is about to become user `value`. `other` is set if it is being recorded already, and the
     * text has its arguments, one on each line. */
    NEWS_NEW_USER,
    NEWS_SIGNAL,      /* signal `value` is about to go to `other`, a group if negative */
    NEWS_SIGNAL_DOWN, /* the same, to a descendant */
    NEWS_REAPED,      /* child `other`, or 0 from system() or pclose(), had wait status `value` */
    NEWS_INTERRUPT,   /* from the launcher itself: `other` sent it signal `value` */
};

enum news_trait { TRAIT_FORKED = 1, TRAIT_DEATH_TEST = 2, TRAIT_TIED = 4 };
enum news_lack { LACKS_NOTHING, LACKS_PRELOAD, LACKS_PAGES, LACKS_OUR_PAGES };

/* A record is this and then `text_size` bytes, written at once. */
struct news_item {
    uint16_t kind, text_size;
    int32_t pid, other, value;
    uint64_t time;    /* CLOCK_MONOTONIC nanoseconds */
    uint64_t born;    /* for NEWS_JOINED, as in struct process_stat */
    uint64_t pages;   /* likewise */
    uint64_t space;   /* likewise: process_id_space() */
    uint64_t journal; /* likewise: the number in its journal's name */
    char name[16];    /* of the sender */
};

/* Up to two NUL-terminated texts: a program, and the working folder. */
enum { NEWS_TEXT_MAX = 2048 };

#endif
