/* A GPU's UUID, as nvidia-smi prints it and CUDA_VISIBLE_DEVICES takes it. */
#ifndef CUTRACE_FORMAT_UUID_H
#define CUTRACE_FORMAT_UUID_H

#include <stdbool.h>
#include <stdio.h>

enum { UUID_BYTES = 16, UUID_TEXT_SIZE = 41 };

static inline void uuid_format(const char bytes[UUID_BYTES], char text[UUID_TEXT_SIZE])
{
    text += sprintf(text, "GPU");
    for (unsigned i = 0; i < UUID_BYTES; i++) {
        bool starts_group = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0);
        text += sprintf(text, "%s%02x", starts_group ? "-" : "", (unsigned char)bytes[i]);
    }
}

#endif
