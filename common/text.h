/* Turns names and numbers into words for a reader. Results that are not const need g_free(). */
#ifndef CUTRACE_COMMON_TEXT_H
#define CUTRACE_COMMON_TEXT_H

#include <glib.h>
#include <stdbool.h>

#include "format/events.h"

/* "scatter(float*, int)" and "scatter". A name that is not mangled stays as it is. */
char *demangle(const char *symbol);
char *demangle_without_parameters(const char *symbol);
/* The last identifier outside any brackets, which the mangled name holds as it is. */
char *demangle_identifier(const char *symbol);

/* Folds template arguments and then parameters, innermost first, until the name fits a line. */
char *shorten(const char *name);

/* Puts dots in place of the middle of a text that is longer than `width` bytes. */
char *clip(const char *text, size_t width);

/* Escapes whatever could steer a terminal or a CI service, and bytes that are not UTF-8. */
char *printable(const char *text);
/* The same without secrets, for a message that may quote the command line. */
char *printable_masked(const char *text);

/* A copy without secrets, for g_strfreev(). The list ends with NULL. */
char **mask_command(char *const *words);

const char *file_name(const char *path);
const char *plural(uint64_t count);
char *format_size(uint64_t bytes);
char *format_duration(uint64_t nanoseconds);

/* Quoted for a shell where needed. */
char *format_word(const char *word);
char *format_command(const GPtrArray *words);

/* "CUDA_ERROR_ILLEGAL_ADDRESS (700)" */
char *format_result(int code);
/* "dptr=0x7f00, bytesize=64" */
char *format_arguments(const char *call, struct words arguments);

/* "<<<8, (16, 16), 1024>>>", from any event with a GEOMETRY. */
#define FORMAT_GEOMETRY(event)                                                                     \
    format_geometry((uint32_t[]){(event)->grid_x, (event)->grid_y, (event)->grid_z},               \
                    (uint32_t[]){(event)->block_x, (event)->block_y, (event)->block_z},            \
                    (event)->shared)
char *format_geometry(const uint32_t grid[3], const uint32_t block[3], uint32_t shared);

#define HAS_ANY_PREFIX(text, prefixes) has_any_prefix(text, prefixes, G_N_ELEMENTS(prefixes))
#define HAS_ANY_PART(text, parts) has_any_part(text, parts, G_N_ELEMENTS(parts))
bool has_any_prefix(const char *text, const char *const *prefixes, size_t count);
bool has_any_part(const char *text, const char *const *parts, size_t count);

#endif
