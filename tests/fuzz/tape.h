/*
 * A whole trace as one string of bytes that stays meaningful when it is mutated: events without
 * their CTF, and the other files without their zeros.
 */
#ifndef CUTRACE_TESTS_FUZZ_TAPE_H
#define CUTRACE_TESTS_FUZZ_TAPE_H

#include "analyzer/model/event.h"

struct tape {
    GByteArray *bytes;
    struct event previous; /* the origin of each is given as a change */
};

void tape_add_event(struct tape *tape, const struct event *event);
/* The name is relative to the trace's folder. */
void tape_add_file(struct tape *tape, const char *name, const uint8_t *data, size_t size);

/* Writes the files into the folder, which has a pages/, and gives the events. */
GPtrArray *tape_play(struct arena *arena, const uint8_t *data, size_t size, const char *folder);

#endif
