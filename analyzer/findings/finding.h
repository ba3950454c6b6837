/* One cause, as the rules describe it and the outputs show it. The report owns all of it. */
#ifndef CUTRACE_ANALYZER_FINDINGS_FINDING_H
#define CUTRACE_ANALYZER_FINDINGS_FINDING_H

#include "analyzer/explain/finding_kinds.h"
#include "analyzer/model/model.h"

enum certainty { CERTAINTY_PROVEN, CERTAINTY_LIKELY, CERTAINTY_CANDIDATES };
enum when { WHEN_RUNNING, WHEN_FINALIZER, WHEN_UNREPORTED };

const char *severity_name(enum severity severity);
const char *class_name(enum class class);
const char *certainty_name(enum certainty certainty);
const char *when_name(enum when when);

/* How much a culprit's arguments speak for it. */
enum evidence {
    EVIDENCE_AGAINST = -1,
    EVIDENCE_NONE,
    EVIDENCE_UNUSUAL, /* a number that its kernel's good launches never had */
    EVIDENCE_WEAK,
    EVIDENCE_STRONG,
};

/* A culprit with this `misfit` is at least eight times less likely than the first. */
enum { DECISIVE_MISFIT = 3 };

/* A piece of GPU work that may be to blame. */
struct culprit {
    const struct event_snapshot_op *op;
    const struct event_snapshot_stream *stream; /* NULL if it was lost */
    const struct event_kernel *kernel;          /* NULL for other work */
    const struct stack *stack;
    const char *name;     /* the demangled kernel, "graph 3", or the call */
    const char *symbol;   /* the kernel's mangled name, or NULL */
    uint32_t position;    /* how many suspects come before it on its stream */
    GPtrArray *arguments; /* struct argument */
    enum evidence evidence;
    uint32_t misfit; /* the recorded fault is 2 to this power times likelier of another culprit */
    bool in_dump;    /* it fits the launch in a core dump */
    bool shown_as_ended; /* by its counter alone */
    /* For a graph's node, `op` has the node's work in the replay's place, and `stack` added it. */
    uint32_t node, vertex;
    const struct event_snapshot_graph *graph;
    const struct stack *replay_stack;
    bool is_remainder; /* a replay, in place of those of its nodes that marks make unlikely */
};

/* A fact for programs to read, beside the notes that say it in words. */
struct detail {
    const char *name, *value;
};

/* A stack that is shown under a note. */
struct note_stack {
    const char *note;
    const struct stack *stack;
};

struct finding {
    struct arena *arena;
    enum finding_kind kind;
    const char *id; /* the kind's, to print */
    const char *title, *fingerprint;
    enum severity severity;
    enum class class;
    enum certainty certainty;
    enum when when;
    int code;                    /* the driver's error, or 0 */
    const char *api, *code_name; /* set if `code` is not the driver's; the name may be NULL */
    uint64_t time, count, follow_on;
    const char *test;      /* in which the cause arose, or NULL */
    GPtrArray *tests;      /* names: `test`, and those of the findings merged into this one */
    GPtrArray *victims;    /* names of the other tests that got its error; perhaps only the first */
    uint64_t victim_count; /* of them all */
    bool may_hide_error;   /* makes a healthy verdict unknown */
    bool tied;             /* set by a rule with evidence that a warning bears on the failure */
    bool incidental;       /* the program went past it, so only --all and the JSON have it */
    const struct process *process; /* the one described */
    GPtrArray *processes;          /* all that had this cause */
    GPtrArray *culprits;           /* most likely first */
    GPtrArray *notes, *help, *details, *note_stacks;
    GPtrArray *error_links;        /* see error_links.h */
    const char *kernel;            /* a demangled name in the texts, which an output may shorten */
    const char *sanitizer_command; /* or NULL */
    struct fault *fault;           /* or NULL */
    struct holders *holders;       /* or NULL */
    const struct dump *dump;       /* or NULL */
    struct collective *collective; /* or NULL */
    const char *device_place;      /* what the dump says, in a line */
    /* The first call that was told. It is shown as the place if `subject` is set. */
    struct {
        const char *call, *subject;
        const char *symbol; /* of the kernel that it launches */
        const struct stack *stack;
        uint32_t thread;
        const char *test;
        const char *runtime_call, *range; /* as recorded; may be NULL or empty */
    } first_seen;
};

struct finding *finding_create(struct arena *arena, enum finding_kind kind,
                               const struct process *process, uint64_t time);

G_GNUC_PRINTF(2, 3) void finding_title(struct finding *finding, const char *format, ...);
G_GNUC_PRINTF(2, 3) void finding_note(struct finding *finding, const char *format, ...);
/* A note with a short traceback under it. The stack may be of any process, or NULL. */
G_GNUC_PRINTF(3, 4)
void finding_note_stack(struct finding *finding, const struct stack *stack, const char *format,
                        ...);
void finding_remove_note(struct finding *finding, const char *note);
G_GNUC_PRINTF(2, 3) void finding_help(struct finding *finding, const char *format, ...);
void finding_detail(struct finding *finding, const char *name, const char *value);
bool finding_has_detail(const struct finding *finding, const char *name);

/* Adds to the fingerprint. Nothing in it may vary between runs or hosts. */
G_GNUC_PRINTF(2, 3) void finding_identify(struct finding *finding, const char *format, ...);
void finding_identify_site(struct finding *finding, const struct stack *stack, const char *kernel);

/* Takes the code, the first call and its kernel from an error. */
void finding_seen_by(struct finding *finding, const struct error *error);

/* The runtime function that made the first call, or NULL. */
const char *finding_runtime_call(const struct finding *finding);

/* " at bins.cu:52" or " from main in bins", to follow a verb. Empty if the place is unknown. */
const char *finding_place(const struct finding *finding, const struct stack *stack);

/* "cudaStreamSynchronize at bins.cu:52" */
const char *finding_first_call(const struct finding *finding);

/* The trace's path, as a word of a shell command. */
const char *finding_trace(const struct finding *finding);

bool finding_is(const struct finding *finding, enum finding_kind kind);
bool finding_has_trait(const struct finding *finding, enum finding_trait trait);

/* format_size(), kept for as long as the finding. */
const char *finding_size(const struct finding *finding, uint64_t bytes);

/* Keeps text from g_malloc() for as long as the finding. */
const char *finding_keep(const struct finding *finding, char *text);

#endif
