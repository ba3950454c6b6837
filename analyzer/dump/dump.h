/* What a GPU core dump says of the fault that caused it. */
#ifndef CUTRACE_ANALYZER_DUMP_DUMP_H
#define CUTRACE_ANALYZER_DUMP_DUMP_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct dump_dim {
    bool known;
    uint32_t x, y, z;
};

struct dump_frame {
    const char *file; /* as the compiler saw it; may be relative */
    unsigned line;
    const char *function; /* mangled, or NULL */
    bool inlined;         /* into the next frame */
};

/* Any text or pointer but `exception` and `frames` is NULL when the dump does not give it. */
struct dump {
    const char *exception; /* such as "illegal address" */
    int result;            /* the CUresult that the program would have got; 0 if unknown */

    unsigned device; /* the driver's id, which need not be the program's ordinal */
    unsigned pci_bus;
    const char *device_name;

    const char *kernel; /* mangled */
    bool grid_known;    /* if not, the fields from here to the parameters are zero */
    uint64_t grid_id;   /* rises with each launch on the device; not our launch number */
    struct dump_dim grid_size, block_size;
    const uint8_t *parameters;
    size_t parameters_size;

    /* One that faulted; others may have too. Unknown when the warp has already exited. */
    struct dump_dim block, thread;
    /* Above 1, the GPU blames a warp: `thread` is the first of this many, and any may be at fault.
     */
    unsigned suspect_threads;

    const char *function; /* the device function that holds the PC; NULL if it is the kernel */
    uint64_t offset;      /* of the PC in `function`, or else in the kernel */
    bool offset_known;
    bool approximate; /* the PC and line are where the thread stopped, at or after the fault */
    bool at_barrier;  /* for a dump that was asked for: it is that of a barrier, which holds them */

    GPtrArray *frames; /* of struct dump_frame, innermost first; empty without line info */
    const struct dump_frame *user_frame; /* the first outside libraries' sources */

    /* Only from dump_create_running(): the threads on this line of the kernel, and in all. */
    unsigned threads, all_threads;
    GPtrArray *elsewhere; /* a struct dump for each other line, most threads first */

    struct arena *arena;
};

/* NULL, with a message to g_free(), if the file cannot be read or shows no fault. */
struct dump *dump_create(const char *path, char **error);
/* For a dump that was asked for: describes the line at which the most threads stood. */
struct dump *dump_create_running(const char *path, char **error);
void dump_destroy(struct dump *dump);

/* The source line to show, or NULL. */
const struct dump_frame *dump_site(const struct dump *dump);

#endif
