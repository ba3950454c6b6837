/*
 * Julia's Test keeps a stack of testsets in each task's storage. Julia's objects never move, and
 * only a task changes its own storage, so the calling task's can be read directly.
 */
#include <string.h>

#include "preload/elf/loaded_object.h"
#include "preload/recorder/map.h"
#include "preload/recorder/test_runners/runners.h"

#define OLDEST_MINOR 10
#define NEWEST_MINOR 12
#define STACK_KEY "__BASETESTNEXT__"
#define DEPTH_MAX 32
#define SLOTS_MAX 4096
#define TASK_STORAGE 16
#define STRING_TAG (10 << 4)

/* Another task's storage takes system calls to read. */
#define OTHER_TASK_PERIOD (50 * MICROSECOND)

static PER_PROCESS struct {
    uint64_t (*gc_stack)(void);
    uint64_t (*current_task)(void);
    uint64_t (*find_symbol)(const char *name);
    uint64_t dictionary_type; /* of a task's storage, once it has been seen */
    uint64_t symbol;
    bool has_memory; /* arrays are built on Memory, from 1.11 */
    uint64_t owner;  /* the task whose testset was last seen */
    uint64_t owner_read;
} julia;

typedef uint64_t word_reader(uint64_t address);

static int examine(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size, (void)data;
    struct object object;
    if (!strstr(info->dlpi_name, "libjulia-internal") || !object_init(&object, info))
        return 0;
#define FUNCTION(field, name) (field = (__typeof__(field))object_address_of(&object, name))
    int (*major)(void), (*minor)(void);
    if (!FUNCTION(major, "ijl_ver_major") || !FUNCTION(minor, "ijl_ver_minor") || major() != 1 ||
        minor() < OLDEST_MINOR || minor() > NEWEST_MINOR)
        return 0;
    julia.has_memory = minor() >= 11;
    return FUNCTION(julia.gc_stack, "ijl_get_pgcstack") &&
           FUNCTION(julia.current_task, "ijl_get_current_task") &&
           FUNCTION(julia.find_symbol, "ijl_symbol_lookup");
}

bool julia_find(void)
{
    return dl_iterate_phdr(examine, NULL);
}

static uint64_t type_of(uint64_t object, word_reader *word)
{
    return word(object - 8) & ~15ULL;
}

/* A type leads to its TypeName, that to a symbol, and a symbol's text follows three words. */
static bool type_is_named(uint64_t type, const char *name)
{
    char text[32];
    return safe_read_text(safe_read_word(safe_read_word(type)) + 24, text, sizeof text) &&
           strcmp(text, name) == 0;
}

/* The task's Vector of testsets, or 0. */
static uint64_t find_stack(uint64_t task, uint64_t symbol, word_reader *word)
{
    uint64_t storage = word(task + TASK_STORAGE), type = storage ? type_of(storage, word) : 0;
    if (!type)
        return 0;
    if (type != LOAD(julia.dictionary_type)) {
        /* Until a task stores something, it has `nothing` there. */
        static PER_PROCESS uint64_t other_type;
        if (type == LOAD(other_type) || !type_is_named(type, "IdDict")) {
            STORE(other_type, type);
            return 0;
        }
        STORE(julia.dictionary_type, type);
    }
    uint64_t table = word(storage);
    uint64_t count = word(table + (julia.has_memory ? 0 : 8));
    uint64_t slots = word(table + (julia.has_memory ? 8 : 0));
    for (uint64_t i = 0; i + 1 < count && i < SLOTS_MAX; i += 2)
        if (word(slots + 8 * i) == symbol)
            return word(slots + 8 * (i + 1));
    return 0;
}

/* Every testset of the standard library, and by custom every other, begins with its name. */
static void describe(const uint64_t *testsets, uint64_t depth, struct test *test)
{
    *test = (struct test){.runner = RUNNER_JULIA};
    for (uint64_t i = 0; i < depth; i++) {
        uint64_t name = safe_read_word(testsets[i]);
        test_append(test, i ? "/" : "");
        if (!name || type_of(name, safe_read_word) != STRING_TAG ||
            !test_append_from(test, name + 8, safe_read_word(name)))
            test_append(test, "(unnamed)");
    }
}

/* Gives the address of the first item. */
static uint64_t read_vector(uint64_t vector, word_reader *word, uint64_t *count)
{
    *count = word(vector + (julia.has_memory ? 16 : 8));
    return word(vector);
}

static uint64_t read_task(uint64_t task, uint64_t symbol, word_reader *word, uint64_t known,
                          struct test *test)
{
    uint64_t stack = find_stack(task, symbol, word);
    if (!stack)
        return KEY_NO_TEST;
    static PER_PROCESS uint64_t vector_type;
    uint64_t type = type_of(stack, word);
    if (!type || (type != LOAD(vector_type) && !type_is_named(type, "Array")))
        return KEY_NO_TEST;
    STORE(vector_type, type);
    uint64_t depth, items = read_vector(stack, word, &depth);
    uint64_t testsets[DEPTH_MAX], hash = 1;
    depth = depth < DEPTH_MAX ? depth : DEPTH_MAX;
    for (uint64_t i = 0; i < depth; i++) {
        testsets[i] = word(items + 8 * i);
        /* With its name, since a testset that was collected leaves its address to the next. */
        hash = hash_mix(hash_mix(hash, testsets[i]), testsets[i] ? word(testsets[i]) : 0);
    }
    if (!depth)
        return KEY_NO_TEST;
    if (test_key(hash) != known)
        describe(testsets, depth, test);
    return test_key(hash);
}

uint64_t julia_read(uint64_t known, struct test *test)
{
    uint64_t symbol = LOAD(julia.symbol);
    if (!symbol && !(symbol = julia.find_symbol(STACK_KEY)))
        return KEY_NO_TEST;
    STORE(julia.symbol, symbol);
    uint64_t task = julia.gc_stack() ? julia.current_task() : 0, owner = LOAD(julia.owner);
    uint64_t key = task ? read_task(task, symbol, own_word, known, test) : KEY_NO_TEST;
    if (key != KEY_NO_TEST && task != owner)
        STORE(julia.owner, task);
    if (key != KEY_NO_TEST || !owner || task == owner)
        return key;

    /* A task that a testset spawns has no stack of its own. */
    uint64_t time = now();
    if (time < LOAD(julia.owner_read) + OTHER_TASK_PERIOD)
        return KEY_CANNOT_TELL;
    key = read_task(owner, symbol, safe_read_word, known, test);
    if (key == known)
        STORE(julia.owner_read, now());
    return key;
}

static uint64_t read_open_testsets(uint64_t *depth)
{
    uint64_t stack = find_stack(LOAD(julia.owner), LOAD(julia.symbol), safe_read_word);
    *depth = 0;
    return stack ? read_vector(stack, safe_read_word, depth) : 0;
}

static bool has_type(uint64_t object, const char *name)
{
    return type_is_named(type_of(object, safe_read_word), name);
}

/* A DefaultTestSet begins with its name and the results that are not passes. */
static bool find_testset(struct test_handle *handle)
{
    uint64_t depth, items = read_open_testsets(&depth);
    uint64_t testset = depth ? safe_read_word(items + 8 * (depth - 1)) : 0;
    *handle = (struct test_handle){testset, testset + 8, safe_read_word(testset + 8)};
    return testset && has_type(testset, "DefaultTestSet");
}

static enum outcome read_results(const struct test_handle *handle)
{
    uint64_t count, items = read_open_testsets(&count);
    for (uint64_t i = 0; i < count && i < DEPTH_MAX; i++)
        if (safe_read_word(items + 8 * i) == handle->object)
            return OUTCOME_RUNNING;
    if (!has_type(handle->value, "Array"))
        return OUTCOME_RUNNING;
    items = read_vector(handle->value, safe_read_word, &count);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t result = safe_read_word(items + 8 * i);
        if (!has_type(result, "DefaultTestSet") && !has_type(result, "Broken"))
            return OUTCOME_FAILED;
    }
    return OUTCOME_PASSED;
}

const struct outcome_reader julia_outcomes = {find_testset, read_results};
