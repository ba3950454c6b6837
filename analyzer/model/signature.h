/* The types of a kernel's parameters, from its name, and their values as text. */
#ifndef CUTRACE_ANALYZER_MODEL_SIGNATURE_H
#define CUTRACE_ANALYZER_MODEL_SIGNATURE_H

#include <stdbool.h>

#include "common/arena.h"
#include "format/events.h"

enum type_kind {
    TYPE_OPAQUE, /* a struct, an enum, or unknown */
    TYPE_POINTER,
    TYPE_FUNCTION, /* a pointer to one */
    TYPE_SIGNED,
    TYPE_UNSIGNED,
    TYPE_BOOL,
    TYPE_FLOAT,
    TYPE_HALF,
    TYPE_BFLOAT,
};

struct parameter {
    const char *type; /* NULL if the name does not give it */
    enum type_kind kind;
    uint32_t offset, size;
    uint32_t alignment; /* that a pointer's target needs, or 0 if unknown */
};

/* One for each word of the layout. Types that do not fit the layout are all left out. */
const struct parameter *signature_read(struct arena *arena, const char *demangled,
                                       struct words layout);

/* The first 8 bytes or fewer, as a number. */
uint64_t parameter_bits(const struct parameter *parameter, const uint8_t *bytes);

/* For a parameter of at most 8 bytes. g_free() it. */
char *parameter_format(const struct parameter *parameter, uint64_t bits);

#endif
