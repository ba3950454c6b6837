/* The types of a kernel's parameters, and their names and values as text. */
#ifndef CUTRACE_ANALYZER_MODEL_SIGNATURE_H
#define CUTRACE_ANALYZER_MODEL_SIGNATURE_H

#include <stdbool.h>

#include "analyzer/device_code/facts.h"
#include "analyzer/model/model.h"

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
    const char *type; /* NULL if unknown */
    enum type_kind kind;
    uint32_t offset, size;
    uint32_t alignment; /* that a pointer's target needs, or 0 if unknown */
    const char *name;   /* NULL if unknown */
    bool hidden;        /* the compiler added it, and it means nothing to the user */
};

/* One for each word of the layout. Types that do not fit the layout are all left out. */
const struct parameter *signature_read(struct arena *arena, const char *demangled,
                                       struct words layout);

/* The same, with what `code` says of the parameters. That may be NULL. */
const struct parameter *signature_read_with(struct arena *arena, const char *demangled,
                                            struct words layout, const struct kernel_code *code);
const struct parameter *signature_of_kernel(struct arena *arena, const struct process *process,
                                            const struct event_kernel *kernel,
                                            const char *demangled);

/* The first 8 bytes or fewer, as a number. */
uint64_t parameter_bits(const struct parameter *parameter, const uint8_t *bytes);

/* For a parameter of at most 8 bytes. g_free() it. */
char *parameter_format(const struct parameter *parameter, uint64_t bits);

#endif
