/*
 * Builds a trace in memory, event by event, and analyses it. What a real trace has in other files,
 * such as dumps and exits, is set directly in the model.
 */
#ifndef CUTRACE_TESTS_UNIT_FAKE_TRACE_H
#define CUTRACE_TESTS_UNIT_FAKE_TRACE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include <stdio.h>

#include "analyzer/analyzer.h"
#include "analyzer/findings/report.h"
#include "analyzer/model/stall.h"

struct fake_trace {
    struct trace *trace;
    struct process *process; /* the one that events go to */
    struct report *report;
};

extern struct fake_trace fake_trace;

/* A finished run that exited with 0, and one process with an sm_90 GPU and a marked context. */
int fake_trace_init(void **state);
int fake_trace_deinit(void **state);
void fake_trace_restart(void);
void fake_trace_add_process(uint32_t pid);

#define FAKE_TRACE_TEST(name)                                                                      \
    cmocka_unit_test_setup_teardown(name, fake_trace_init, fake_trace_deinit)

void fake_trace_add(struct event event);
#define ADD(name, ...)                                                                             \
    fake_trace_add((struct event){.type = EVENT_##name, .as.name = {__VA_ARGS__}})

#define WORDS(...)                                                                                 \
    ((struct words){(uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}) / 8})

/* Each frame is "OBJECT SYMBOL [FILE LINE]", with ? for no symbol. Gives the stack's id. */
uint32_t fake_trace_add_stack(const char *const *frames);
#define STACK(...) fake_trace_add_stack((const char *[]){__VA_ARGS__, NULL})

/* Writes the snapshot_end that makes the snapshot whole. */
void fake_trace_end_snapshot(uint32_t id);

/* A stall that has lasted that long, past the launcher's limit. Its work is then added by hand. */
struct stall *fake_trace_add_stall(enum trigger trigger, uint64_t stalled);
/* One kernel, behind which a mark has yet to land. For a stall's work, or the last page's. */
void fake_trace_queue_kernel(struct snapshot *work, uint32_t stream, uint32_t kernel);
void fake_trace_add_waiter(struct stall *stall, const char *call, uint32_t stream);
/* What the process's last page shows, for a process that never reached its exit check. */
struct snapshot *fake_trace_cut_off(void);
void fake_trace_pass_time(uint64_t nanoseconds);

const struct report *fake_trace_report(void);
const struct finding *fake_trace_only_finding(const char *id);
const char *fake_trace_text(void);
const char *fake_trace_json(void);

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        const char *whole = (text);                                                                \
        if (!strstr(whole, part))                                                                  \
            fail_msg("\"%s\" is not in:\n%s", part, whole);                                        \
    } while (0)

#define assert_lacks(text, part)                                                                   \
    do {                                                                                           \
        const char *whole = (text);                                                                \
        if (strstr(whole, part))                                                                   \
            fail_msg("\"%s\" is in:\n%s", part, whole);                                            \
    } while (0)

#endif
