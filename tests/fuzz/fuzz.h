/* What the fuzzers share. Each NAME_fuzzer.c is a libFuzzer program. */
#ifndef CUTRACE_TESTS_FUZZ_FUZZ_H
#define CUTRACE_TESTS_FUZZ_FUZZ_H

#include <stdint.h>
#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The path of a file in memory that holds the bytes until the next call. */
const char *fuzz_file(const void *data, size_t size);

/* Takes any output. */
FILE *fuzz_sink(void);

#endif
