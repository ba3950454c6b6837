/* A failed call of cuBLAS, cuDNN or their kin, taken apart. */
#ifndef CUTRACE_ANALYZER_RULES_MATH_MATH_CALL_H
#define CUTRACE_ANALYZER_RULES_MATH_MATH_CALL_H

#include "analyzer/findings/finding.h"

/* What a status says, whichever library's it is. */
enum math_status {
    STATUS_UNKNOWN,
    STATUS_ANSWER, /* such as a zero pivot */
    STATUS_INVALID,
    STATUS_UNSUPPORTED,
    STATUS_NO_MEMORY,
    STATUS_NOT_STARTED,
    STATUS_INSTALLATION, /* a part of the library is missing, or does not fit */
    STATUS_FAILED,       /* inside the library, or on the GPU */
};

struct math_argument {
    const char *name, *value;
};

struct math_call {
    const struct process *process;
    const struct event_math_error *event;
    uint64_t time;
    uint32_t thread;
    const char *name;    /* as a program spells it */
    const char *library; /* "cuBLAS" */
    enum math_status status;
    GPtrArray *arguments;
};

/* An argument that breaks a documented rule. */
struct math_mistake {
    const char *argument; /* NULL if none was found */
    const char *what, *help;
    const char *also; /* what is wrong with the others, or NULL */
};

/* math_call.c. NULL if the event names no library that is known. */
struct math_call *math_call_read(struct arena *arena, const struct process *process,
                                 const struct event *event);
const char *math_argument(const struct math_call *call, const char *name); /* or NULL */
/* "CUBLAS_STATUS_INVALID_VALUE (7)" */
const char *math_status_text(struct arena *arena, const struct math_call *call);
/* Whether it makes or fills a handle, a plan or a descriptor; whether it only asks something. */
bool math_call_prepares(const struct math_call *call);
bool math_call_asks(const struct math_call *call);

/* math_mistakes.c */
struct math_mistake math_find_mistake(struct arena *arena, const struct math_call *call);
/* Gives the help, if the arguments are past a limit that is common in that library. */
bool math_guess_limit(struct finding *finding, const struct math_call *call);

/* math_describe.c */
void math_describe(struct finding *finding, const struct math_call *call);
/* A note for each line of the library's that the finding does not have yet. */
void math_note_reason(struct finding *finding, const struct math_call *call);

#endif
