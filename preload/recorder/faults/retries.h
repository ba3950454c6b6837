/* Matches successful calls with the earlier failures that they may have put right. */
#ifndef CUTRACE_PRELOAD_RECORDER_FAULTS_RETRIES_H
#define CUTRACE_PRELOAD_RECORDER_FAULTS_RETRIES_H

#include "preload/recorder/dispatch.h"

/* An error that comes and goes for days must not fill the state channel. */
#define PROMPT_RETRIES 16

/* What a success is compared with a failure by. Any but `family` is 0 if it is not known. */
struct traits {
    unsigned family; /* of calls that can stand in for each other */
    uint32_t stack;
    uint64_t kernel; /* a hash of its name */
    uint64_t target; /* a hash of where the call was to write */
    uint64_t size;   /* of an allocation */
};

/* A set of these says how close a success is to a failure, and a greater number is closer. */
enum likeness { SAME_KERNEL = 1, SAME_STACK = 2, SAME_TARGET = 4, LIKE_SIZE = 8 };

struct error {
    uint32_t id;
    unsigned entry;
    uint64_t exact_key; /* of its first occurrence */
    uint64_t count, last_time;
    struct traits traits;

    /* retries.c. It has a list for each likeness up to LIKE_SIZE. */
    struct error *next_waiting[LIKE_SIZE + 1];
    uint16_t lists; /* a bit for each that it is in */
    uint32_t retries;
    uint32_t test; /* the number of the latest one when it last came, or 0 */
    struct event_retry retry;

    /* failed_calls.c */
    struct error *next_open, **open_from;
    const struct thread *open_in;
    uint64_t successes_before; /* of the same query in that thread */
    uint32_t passes;
    struct event_error_passed passed;
};

#pragma GCC visibility push(hidden)

unsigned family_of(const struct record *record);
uint64_t kernel_hash(const struct record *record);
struct traits traits_of(const struct record *record);

/* Two tests that take no lock: whether an error may await this success, which is quick, and
 * whether one just like it has been noted since the last failure. */
bool retries_concern(const struct record *success);
bool retries_know(const struct traits *success);

/* The caller holds the lock of failed_calls.c. */
void retries_await(struct error *error);
void retries_note(const struct traits *success);

#pragma GCC visibility pop

#endif
