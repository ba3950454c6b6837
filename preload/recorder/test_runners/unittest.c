/*
 * Under unittest, the main thread has a frame of TestCase.run. Its variables give the instance and
 * the method, and so the class that is being run, which an inherited method's code would not.
 */
#include "preload/recorder/map.h"
#include "preload/recorder/python/api.h"
#include "preload/recorder/python/interpreter.h"
#include "preload/recorder/test_runners/runners.h"

#define OUTER_FRAMES 64 /* the runner is never deeper */
#define CODES 1024
#define RUN_LOCALS 10

/* Another thread's variables take a system call to read. */
#define OTHER_THREAD_PERIOD (50 * MICROSECOND)

enum code_role {
    CODE_OTHER,
    CODE_RUN,
    CODE_SETUP,
    CODE_TEARDOWN,
    CODE_CLASS_SETUP,
    CODE_CLASS_TEARDOWN,
    CODE_MASK = 7
};

static const struct known_code {
    const char *file, *function;
    enum code_role role;
} known_codes[] = {
    {"/unittest/case.py", "run", CODE_RUN},
    {"/unittest/case.py", "_callSetUp", CODE_SETUP},
    {"/unittest/case.py", "_callTearDown", CODE_TEARDOWN},
    {"/unittest/case.py", "doCleanups", CODE_TEARDOWN},
    {"/unittest/async_case.py", "_callSetUp", CODE_SETUP},
    {"/unittest/async_case.py", "_callTearDown", CODE_TEARDOWN},
    {"/unittest/suite.py", "_handleClassSetUp", CODE_CLASS_SETUP},
    {"/unittest/suite.py", "_tearDownPreviousClass", CODE_CLASS_TEARDOWN},
};

static PER_PROCESS struct {
    uint64_t roles[CODES];          /* a hash of a code object, with its role in the low bits */
    uint64_t main_hash, main_read;  /* when another thread last found the test unchanged */
    uint64_t run_address, run_code; /* the frame that last had a test */
    bool in_class_fixture;
} seen;

static enum code_role read_role(uint64_t code)
{
    struct python_place place;
    if (!python_code_names(code, &place))
        return CODE_OTHER;
    size_t length = strlen(place.file);
    for (const struct known_code *each = known_codes; each < known_codes + COUNT_OF(known_codes);
         each++)
        if (strcmp(place.function, each->function) == 0 && length >= strlen(each->file) &&
            strcmp(place.file + length - strlen(each->file), each->file) == 0)
            return each->role;
    return CODE_OTHER;
}

static enum code_role role_of(const struct python_frame *frame)
{
    uint64_t hash = hash_mix(hash_mix(1, frame->code), frame->life) & ~(uint64_t)CODE_MASK;
    uint64_t *slot = &seen.roles[(hash >> 32) % CODES], entry = LOAD(*slot);
    if ((entry & ~(uint64_t)CODE_MASK) != hash)
        STORE(*slot, entry = hash | read_role(frame->code));
    return (enum code_role)(entry & CODE_MASK);
}

static uint64_t local(const struct python_frame *frame, unsigned index, bool own)
{
    uint64_t at = frame->address + python.layout.frame.locals + 8ULL * index;
    return (own ? own_word(at) : safe_read_word(at)) & ~3ULL; /* 3.14 tags it */
}

static bool append_class(struct test *test, uint64_t type)
{
    char text[TEST_NAME_SIZE];
    if (python_type_module(type, text, sizeof text)) {
        test_append(test, text);
        test_append(test, ".");
    }
    if (!python_type_name(type, text, sizeof text))
        return false;
    test_append(test, text);
    return true;
}

/* A generated test keeps its template's name, so the class's name for it comes first. */
static void append_method(struct test *test, const struct python_frame *run, uint64_t self)
{
    char text[TEST_NAME_SIZE];
    for (unsigned i = 1; i < RUN_LOCALS; i++) {
        uint64_t function = python_method_function(local(run, i, false), self);
        if (function && (python_attribute_name(python_type_of(self), function, text, sizeof text) ||
                         python_function_name(function, text, sizeof text))) {
            test_append(test, ".");
            test_append(test, text);
            return;
        }
    }
}

static bool describe(const struct python_frame *frame, enum code_role role, enum code_role inner,
                     uint64_t subject, struct test *test)
{
    *test = (struct test){.runner = RUNNER_UNITTEST};
    if (!append_class(test, role == CODE_CLASS_TEARDOWN ? subject : python_type_of(subject)))
        return false;
    if (role != CODE_RUN) {
        test_append(test, role == CODE_CLASS_SETUP ? ".setUpClass" : ".tearDownClass");
        return true;
    }
    test->phase = inner == CODE_SETUP      ? PHASE_SETUP
                  : inner == CODE_TEARDOWN ? PHASE_TEARDOWN
                                           : PHASE_CALL;
    append_method(test, frame, subject);
    return true;
}

static bool was_just_read(const struct python_stack *stack)
{
    return stack->hash == LOAD(seen.main_hash) &&
           now() < LOAD(seen.main_read) + OTHER_THREAD_PERIOD;
}

static uint64_t key_of(enum code_role role, enum code_role inner, uint64_t subject)
{
    return test_key(hash_mix(hash_mix(role, inner), subject));
}

/* When the list of frames cannot be had. One test's frame lies where the last one's did. */
static uint64_t read_last_frame(uint64_t known, struct test *test)
{
    struct python_frame frame = {.address = LOAD(seen.run_address), .code = LOAD(seen.run_code)};
    if (!frame.address ||
        (safe_read_word(frame.address + python.layout.frame.code) & ~3ULL) != frame.code)
        return KEY_NO_TEST;
    uint64_t subject = local(&frame, 0, false);
    if (known == key_of(CODE_RUN, CODE_SETUP, subject) ||
        known == key_of(CODE_RUN, CODE_TEARDOWN, subject))
        return known;
    uint64_t key = key_of(CODE_RUN, CODE_OTHER, subject);
    return key == known || describe(&frame, CODE_RUN, CODE_OTHER, subject, test) ? key
                                                                                 : KEY_NO_TEST;
}

static bool main_may_have_frames(void)
{
    return !threads_exiting() &&
           !safe_read_word(python.runtime + python.layout.runtime.finalizing) &&
           safe_read_word(python.runtime + python.layout.runtime.main_thread) !=
               (uint64_t)pthread_self();
}

uint64_t unittest_read(uint64_t known, struct test *test)
{
    /* self; the test whose class is set up; the class that is torn down */
    static const unsigned subjects[] = {
        [CODE_RUN] = 0, [CODE_CLASS_SETUP] = 1, [CODE_CLASS_TEARDOWN] = 3};
    struct python_stack stack;
    if (!python_read_main(&stack))
        return LOAD(seen.run_address) && main_may_have_frames() ? read_last_frame(known, test)
                                                                : KEY_NO_TEST;
    /* A long list keeps only the innermost frames. */
    bool is_cut = stack.count >= PYTHON_FRAMES_MAX;
    if (stack.of_main && was_just_read(&stack))
        return KEY_CANNOT_TELL;
    for (uint32_t i = stack.count; i-- > 0 && stack.count - i <= OUTER_FRAMES;) {
        const struct python_frame *frame = &stack.frames[i];
        enum code_role role = role_of(frame);
        if (role != CODE_RUN && role != CODE_CLASS_SETUP && role != CODE_CLASS_TEARDOWN)
            continue;
        enum code_role inner = i ? role_of(frame - 1) : CODE_OTHER;
        uint64_t subject = local(frame, subjects[role], !stack.of_main);
        uint64_t key = key_of(role, inner, subject);
        if (key != known)
            STORE(seen.in_class_fixture, role != CODE_RUN);
        if (key != known && role == CODE_RUN) {
            STORE(seen.run_code, frame->code);
            STORE(seen.run_address, frame->address);
        }
        if (key == known && stack.of_main) {
            STORE(seen.main_read, now());
            STORE(seen.main_hash, stack.hash);
        }
        return key == known || describe(frame, role, inner, subject, test) ? key : KEY_NO_TEST;
    }
    return is_cut ? read_last_frame(known, test) : KEY_NO_TEST;
}

struct ending {
    uint64_t outcome;
    bool passed;
};

static void announce_ending(void *data)
{
    const struct ending *ending = data;
    test_log_lock();
    outcomes_announce(ending->outcome, ending->passed);
    test_log_unlock();
}

/* TestCase.run drops its _Outcome as the test ends, and no call to the driver need follow. */
static void finalize_outcome(void *outcome)
{
    python_object *saved[3];
    if (!python_api_begin(saved))
        return;
    python_object *attribute = python_attribute(outcome, "success");
    long success = python_integer(attribute);
    python_release(&attribute);
    python_api_end(saved);
    if (success >= 0)
        tests_run_hook(announce_ending, &(struct ending){(uint64_t)outcome, success});
}

static bool find_outcome(struct test_handle *handle)
{
    struct python_frame run = {.address = LOAD(seen.run_address)};
    if (LOAD(seen.in_class_fixture))
        return false;
    for (unsigned i = 1; run.address && i < RUN_LOCALS; i++) {
        handle->object = local(&run, i, false);
        if (python_has_type(handle->object, "_Outcome"))
            return python_set_finalizer(python_type_of(handle->object), finalize_outcome);
    }
    return false;
}

const struct outcome_reader unittest_outcomes = {find_outcome, NULL};
