/* What the python_*.c files know about the interpreter in this process. */
#ifndef CUTRACE_PRELOAD_RECORDER_PYTHON_INTERPRETER_H
#define CUTRACE_PRELOAD_RECORDER_PYTHON_INTERPRETER_H

#include <string.h>

#include "preload/recorder/dispatch.h"
#include "preload/recorder/python/python.h"

/* Byte offsets in CPython's structures. */
struct python_layout {
    uint32_t minor;
    uint32_t header; /* the size of PyObject, which ends with the type */
    struct {
        uint32_t initialized, finalizing, main_thread;
    } runtime;
    struct {
        uint32_t next, id, frame;
        uint32_t handled; /* leads to the stack of exceptions that are being handled */
        bool has_cframe;  /* then `frame` leads to one, and the frame is at `in_cframe` */
        uint32_t in_cframe;
    } thread;
    struct {
        uint32_t previous, code, instruction, owner, locals;
    } frame;
    struct {
        uint32_t file, name, first_line, lines, first_traceable, copies;
        uint32_t size; /* from 3.11, the instructions follow */
    } code;
    struct {
        uint32_t kind_bit, ascii_size, compact_size;
    } string;
};

struct python_arena_allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void (*release)(void *context, void *block, size_t size);
};

struct python_interpreter {
    struct python_layout layout;
    uint64_t runtime, code_type, none;
    uint64_t (*this_thread)(void);
    uint64_t (*main_interpreter)(void);
    uint64_t (*first_thread)(uint64_t interpreter);
    void (*get_arena_allocator)(struct python_arena_allocator *allocator);
    void (*set_arena_allocator)(struct python_arena_allocator *allocator);
    const char *(*allocator_name)(void); /* or NULL */
};

#define PYTHON_LIVES 4096

struct python_changes {
    uint32_t era;                  /* goes up when the interpreter ends or may have been replaced */
    uint32_t recorded_deaths;      /* of code objects that may be in a recorded stack */
    uint32_t unmaps;               /* goes up before it gives memory back */
    uint32_t deaths[PYTHON_LIVES]; /* of code objects, by address */
    bool recorded[PYTHON_LIVES];
};

enum { PYTHON_OWNED_BY_THREAD = 0, PYTHON_OWNED_BY_C = 3 /* and above */ };

enum python_place_status { PLACE_FOUND, PLACE_HIDDEN, PLACE_UNREADABLE };

struct python_place {
    char function[256], file[1024];
    char qualified[256]; /* empty before 3.11 */
    uint32_t line;       /* 0 if the instruction has none */
    bool is_julia;
};

#pragma GCC visibility push(hidden)

/* These describe the address space, so a forked child keeps them. */
extern struct python_interpreter python;
extern struct python_changes python_changes;

/* layout.c: false for a build that is not known. */
bool python_layout_choose(uint64_t version, struct python_interpreter *interpreter);

/* free_hooks.c */
bool python_watch(void); /* false if the interpreter has not started */
void python_watch_again(void);
void python_hold_memory(void);
void python_release_memory(void);

/* frames.c */
void python_read_frames(struct python_stack *stack);
void python_read_main_frames(struct python_stack *stack);
uint64_t python_read_handled(void);
uint64_t python_hash_own(uint32_t depth);
uint64_t python_own_identity(void); /* 0 unless this is the main thread, and it has frames */

/* frame_table.c: 0 if there is no room. */
uint32_t script_frame_id(const struct python_place *place);

/* code.c: safe whatever the frame holds. */
enum python_place_status python_place_read(const struct python_frame *frame,
                                           struct python_place *place);
bool python_code_names(uint64_t code, struct python_place *place);
bool python_string_read(uint64_t string, char *text, size_t size);

/* objects.c: likewise. Each gives 0 or false for what it cannot read. */
uint64_t python_type_of(uint64_t object);
bool python_type_name(uint64_t type, char *text, size_t size);
bool python_type_module(uint64_t type, char *text, size_t size);
/* The name under which the type, or one of its bases, has that value. */
bool python_attribute_name(uint64_t type, uint64_t value, char *text, size_t size);
/* The function of a method that is bound to `self`. */
uint64_t python_method_function(uint64_t method, uint64_t self);
bool python_function_name(uint64_t function, char *text, size_t size);
bool python_has_type(uint64_t object, const char *name);
/* Has the interpreter call it, with the GIL, as each instance dies. False if the type has its own.
 */
bool python_set_finalizer(uint64_t type, void (*finalize)(void *object));

#pragma GCC visibility pop

static inline uint64_t python_word(uint64_t address)
{
    return LOAD(*(const uint64_t *)address);
}

static inline bool python_safe_read_word(uint64_t address, uint64_t *word)
{
    return safe_read(address, word, sizeof *word) == sizeof *word;
}

/* The state of the thread that is ending the interpreter, or has ended it; else 0. */
static inline uint64_t python_finalizer(void)
{
    return python_word(python.runtime + python.layout.runtime.finalizing);
}

static inline uint32_t *python_deaths(uint64_t code)
{
    return &python_changes.deaths[(code >> 4 ^ code >> 16) % PYTHON_LIVES];
}

static inline uint32_t python_life(uint64_t code)
{
    return LOAD(*python_deaths(code)) + LOAD(python_changes.era);
}

/* Cheap, and spread well enough for hash_mix(). */
static inline uint64_t python_frame_key(const struct python_frame *frame)
{
    return frame->code * 0xc2b2ae3d27d4eb4fULL + frame->instruction +
           frame->life * 0xd6e8feb86659fd93ULL;
}

#endif
