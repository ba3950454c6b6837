/* Puts the status and the arguments of a math library's call into words. */
#ifndef CUTRACE_PRELOAD_RECORDER_LIBRARIES_MATH_ARGUMENTS_H
#define CUTRACE_PRELOAD_RECORDER_LIBRARIES_MATH_ARGUMENTS_H

#include <stddef.h>

#include "preload/hook_recorder_interface.h"

/* Addresses, as far as the headers tell. */
struct math_operands {
    uint64_t inputs[4], output;
    unsigned input_count;
    char output_name[32];
};

struct math_description {
    struct math_operands operands;
    bool is_declared;
    uint64_t hash; /* of the arguments other than addresses */
    char status[96];
    size_t size;
    char arguments[3072]; /* as in the math_error event */
};

#pragma GCC visibility push(hidden)

void math_describe(const struct math_result *told, struct math_description *description);

#pragma GCC visibility pop

#endif
