#ifndef CUTRACE_TESTS_PROGRAMS_CORE_EMBED_H
#define CUTRACE_TESTS_PROGRAMS_CORE_EMBED_H

/* Defines `name` as the text of a file, given by its path from the root. */
#define EMBED(name, path)                                                                          \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");        \
    extern const char name[] __attribute__((visibility("hidden")))

#endif
