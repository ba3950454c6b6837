/* The names and types of a kernel's parameters. Each reader adds to `code` all of them, or none. */
#ifndef CUTRACE_ANALYZER_DEVICE_CODE_PARAMETERS_H
#define CUTRACE_ANALYZER_DEVICE_CODE_PARAMETERS_H

#include "analyzer/device_code/facts.h"
#include "analyzer/device_code/surroundings.h"
#include "analyzer/dump/lines.h"

/* parameters_source.c. `text` starts at the line that declares the kernel, in C++ or in Python. */
void parameters_parse_source(struct arena *arena, const char *text, struct kernel_code *code);
void parameters_from_source(struct arena *arena, const struct surroundings *surroundings,
                            const struct source_line *declaration, struct kernel_code *code);

/* parameters_dwarf.c, for code compiled with -G. */
void parameters_from_dwarf(struct arena *arena, const struct sections *cubin,
                           struct kernel_code *code);

/* parameters_triton.c. `path` is the cubin's, or empty if it was loaded from memory. */
void parameters_parse_triton(struct arena *arena, const char *text, struct kernel_code *code);
void parameters_from_triton(struct arena *arena, const struct surroundings *surroundings,
                            struct cursor cubin, const char *path, gint64 deadline,
                            struct kernel_code *code);

/* Cuts the list that opens at `text` at its own commas. NULL if it does not close. */
GPtrArray *parameters_split(struct arena *arena, const char *text);

#endif
