/*
 * Runs the recorder in the test's own process. Its events are counted in place of being traced, and
 * the driver is a few functions whose marks land only when the test says so.
 */
#ifndef CUTRACE_TESTS_UNIT_RECORDER_HARNESS_H
#define CUTRACE_TESTS_UNIT_RECORDER_HARNESS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "preload/recorder/gpu/gpu.h"

/* For each event, how often it was written and the last of them. Its pointers may be stale. */
#define EMITTED_MEMBER(name)                                                                       \
    struct {                                                                                       \
        unsigned count;                                                                            \
        struct event_##name last;                                                                  \
    } name;
extern struct emitted {
    STATE_EVENTS(EMITTED_MEMBER)
    FLOW_EVENTS(EMITTED_MEMBER)
    unsigned gaps;
} emitted;

extern struct preload fake_preload; /* for its settings */
extern unsigned marks_queued;

/* Each test is a new process to the recorder, in standard mode and with a current context. */
int harness_set_up(void **state);
#define RECORDER_TEST(test) cmocka_unit_test_setup(test, harness_set_up)

/* Any small numbers serve as handles. Kernel N is named kernel_N, and takes one pointer. */
#define CONTEXT 0x100

/* One call, in two halves. Every call has the same stack. */
#define BEGIN(name, ...) begin_call(API_##name, (const uint64_t[UNKNOWN_ARGS]){__VA_ARGS__})
void begin_call(unsigned entry, const uint64_t *args);
void end_call(CUresult result);
#define CALL(result, name, ...) (BEGIN(name, __VA_ARGS__), end_call(result))

void begin_launch(uint64_t kernel, uint64_t stream, uint64_t pointer);
void launch_giving(CUresult result, uint64_t kernel, uint64_t stream, uint64_t pointer);
void launch_many(unsigned count, uint64_t stream);
void create_stream(uint64_t handle);

/* The GPU reaches the oldest marks that have not landed yet. */
void land_marks(unsigned count);

struct stream *stream_of(uint64_t handle);
unsigned unconfirmed_ops(uint64_t stream);
unsigned listed_ops(uint64_t stream); /* those that the page still holds */

#endif
