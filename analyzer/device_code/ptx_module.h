/* Splits PTX text into functions and their statements. */
#ifndef CUTRACE_ANALYZER_DEVICE_CODE_PTX_MODULE_H
#define CUTRACE_ANALYZER_DEVICE_CODE_PTX_MODULE_H

#include <stdbool.h>
#include <stdint.h>

#include "common/arena.h"
#include "common/cursor.h"

#define PTX_BLANKS " \t\r\n"

struct ptx_statement {
    const char *text; /* without its label, comments or semicolon */
    uint32_t line;    /* of the PTX, from 1 */
};

struct ptx_function {
    const char *name;
    const char *parameters; /* from the opening bracket on, or empty */
    GPtrArray *statements;
};

struct ptx_module {
    GHashTable *functions; /* those with a body, by name */
    GHashTable *files;     /* what follows the number in each .file, by that number */
    GHashTable *strings;   /* a GString for each label of debug data, such as a function's name */
};

/* A NUL ends a line, as it does in a cubin's copy of its PTX. */
struct ptx_module *ptx_module_read(struct arena *arena, struct cursor text);

/* The length of the register, variable or label at the start of the text; or 0. */
size_t ptx_name_length(const char *text);

#endif
