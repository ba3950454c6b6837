/* Source lines of device code: DWARF 2 to 4 line tables, with NVIDIA's opcodes for inlining. */
#ifndef CUTRACE_ANALYZER_DUMP_LINES_H
#define CUTRACE_ANALYZER_DUMP_LINES_H

#include "analyzer/dump/code.h"
#include "analyzer/dump/dump.h"
#include "common/arena.h"

struct source_file {
    const char *path;    /* as the compiler saw it; may be relative */
    uint64_t time, size; /* when it was compiled; 0 if unknown */
};

/* A row of a line table. */
struct source_line {
    uint64_t address, end;
    const struct source_file *file; /* or NULL */
    uint32_t number;                /* 0 for code that belongs to no line */
    bool is_inlined;
    const char *function;             /* the inlined one, in `names`; or NULL */
    const struct source_line *caller; /* or NULL */
};

/* The rows of every sequence that has an address from `first` to `last`. */
GPtrArray *lines_read(struct arena *arena, struct cursor lines, struct cursor names, uint64_t first,
                      uint64_t last);

/* Appends the address's frames to the dump's, innermost first. */
void lines_add_frames(struct dump *dump, const struct dump_code *code, uint64_t address);

#endif
