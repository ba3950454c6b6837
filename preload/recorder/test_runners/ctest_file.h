/* Splits the CMake files that list CTest's tests into commands and words. It evaluates nothing. */
#ifndef CUTRACE_PRELOAD_RECORDER_TEST_RUNNERS_CTEST_FILE_H
#define CUTRACE_PRELOAD_RECORDER_TEST_RUNNERS_CTEST_FILE_H

#include <stdbool.h>
#include <stddef.h>

#define CMAKE_WORDS_MAX 512

struct cmake_command {
    const char *name;
    size_t count; /* further words are dropped */
    const char *words[CMAKE_WORDS_MAX];
};

/* Reads the next command and moves `*text` on. The words are written over the text. */
__attribute__((visibility("hidden"))) bool cmake_next(char **text, struct cmake_command *command);

#endif
