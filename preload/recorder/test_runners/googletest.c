/*
 * GoogleTest keeps its test in a singleton. That is recognised by its shape, so it needs no symbols
 * and no RTTI, and is read without calling GoogleTest, which would take the program's own lock.
 *
 *   UnitTest      vtable, mutex (7 words), impl
 *   UnitTestImpl  vtable, the UnitTest, ..., two reporters that point back at it, ...,
 *                 current suite, current test
 *   TestSuite     vtable, name
 *   TestInfo      the suite's name, name, ..., failures (a vector), 4 words, the time it began
 */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "preload/elf/loaded_object.h"
#include "preload/recorder/map.h"
#include "preload/recorder/test_runners/runners.h"

#define UNIT_WORDS 9
#define IMPL_WORDS 68
#define REPORTER_WORDS 16
#define INFO_WORDS 40
#define FAILURES_BEFORE_TIME 7 /* words */
#define CHUNK_WORDS 4096
#define SCAN_BYTES_MAX ((uint64_t)64 << 20)

/* The singleton may be made after the first call, if a static constructor makes that. */
#define FREE_SEARCH_TIME (5 * MILLISECOND)
#define LATE_SEARCHES 12

static PER_PROCESS struct {
    pthread_mutex_t lock;
    uint64_t start, end; /* of the object that has the vtables */
    uint64_t impl;
    uint64_t current; /* where `impl` has its current suite and test, once one has been seen */
    uint64_t idle;    /* a hash of `impl` when it was last seen to have none */
    uint64_t spent, next_search;
    uint32_t late_searches;
    bool candidates;
} gtest;

static bool is_vtable(uint64_t word)
{
    return word >= gtest.start && word < gtest.end && word % 8 == 0;
}

static bool is_singleton(uint64_t address, const uint64_t *words)
{
    uint64_t impl = words[UNIT_WORDS - 1], fields[IMPL_WORDS];
    if (!is_vtable(words[0]) || words[3] || words[4] || words[5] || !impl || impl % 8 ||
        is_vtable(impl) || safe_read(impl, fields, sizeof fields) != sizeof fields ||
        !is_vtable(fields[0]) || fields[1] != address)
        return false;
    unsigned reporters = 0;
    for (unsigned i = 2; i < REPORTER_WORDS; i++)
        reporters += is_vtable(fields[i]) && fields[i + 1] == impl;
    return reporters == 2;
}

/* Backwards, since a library's variables come after the program's. */
static uint64_t scan(uint64_t start, uint64_t end, uint64_t *words)
{
    start = end - start > SCAN_BYTES_MAX ? end - SCAN_BYTES_MAX : start;
    for (uint64_t left = (end - start) / 8; left >= UNIT_WORDS;) {
        uint64_t count = left < CHUNK_WORDS ? left : CHUNK_WORDS, at = start + 8 * (left - count);
        size_t read = safe_read(at, words, 8 * count) / 8;
        for (size_t i = 0; i + UNIT_WORDS <= read; i++)
            if (is_singleton(at + 8 * i, words + i))
                return words[i + UNIT_WORDS - 1];
        left -= count - (UNIT_WORDS - 1);
    }
    return 0;
}

/* Few programs use all of these, and no linker can drop them from GoogleTest. */
static bool has_its_imports(const struct object *object)
{
    static const char *const imports[] = {"isatty", "localtime_r", "pthread_key_delete",
                                          "__cxa_atexit", "getcwd"};
    unsigned found = 0;
    for (size_t i = 1, count = object_symbol_count(object); i < count; i++)
        for (size_t k = 0; object->symbols[i].st_shndx == SHN_UNDEF && k < COUNT_OF(imports); k++)
            found += strcmp(object->strings + object->symbols[i].st_name, imports[k]) == 0;
    return found >= COUNT_OF(imports);
}

static int search_object(struct dl_phdr_info *info, size_t size, void *words)
{
    (void)size;
    const char *name = basename(info->dlpi_name);
    struct object object;
    if ((*name && !strcasestr(name, "test") && !strstr(name, "gmock")) ||
        !object_init(&object, info) || !has_its_imports(&object))
        return 0;
    gtest.candidates = true;
    const ElfW(Phdr) *first = info->dlpi_phdr, *last = first + info->dlpi_phnum;
    gtest.start = UINT64_MAX;
    for (const ElfW(Phdr) *each = first; each < last; each++) {
        uint64_t start = info->dlpi_addr + each->p_vaddr;
        if (each->p_type == PT_LOAD) {
            gtest.start = start < gtest.start ? start : gtest.start;
            gtest.end = start + each->p_memsz;
        }
    }
    for (const ElfW(Phdr) *each = first; each < last && !gtest.impl; each++) {
        uint64_t start = info->dlpi_addr + each->p_vaddr;
        if (each->p_type == PT_LOAD && each->p_flags & PF_W && each->p_memsz >= 8)
            gtest.impl = scan((start + 7) & ~7ULL, (start + each->p_memsz) & ~7ULL, words);
    }
    return gtest.impl != 0;
}

bool googletest_may_search(uint64_t time)
{
    return time >= LOAD(gtest.next_search);
}

bool googletest_find(bool *again)
{
    *again = true;
    /* Not a wait: the holder may be waiting for the loader, which this thread may hold. */
    if (pthread_mutex_trylock(&gtest.lock) != 0)
        return false;
    if (!gtest.impl) {
        /* A search is not made dear by the time that its thread waited for a crowded CPU. */
        uint64_t began = read_clock(CLOCK_THREAD_CPUTIME_ID);
        uint64_t *words = malloc(CHUNK_WORDS * sizeof *words);
        if (words)
            dl_iterate_phdr(search_object, words);
        free(words);
        gtest.spent += read_clock(CLOCK_THREAD_CPUTIME_ID) - began;
        if (gtest.spent > FREE_SEARCH_TIME)
            STORE(gtest.next_search, now() + (MILLISECOND << gtest.late_searches++ % 32) / 4);
    }
    bool found = gtest.impl;
    *again = !found && gtest.candidates && gtest.late_searches <= LATE_SEARCHES;
    pthread_mutex_unlock(&gtest.lock);
    return found;
}

/* Appends a std::string of libstdc++, in either of its ABIs, and gives its size; or 0. */
static size_t append_string(struct test *test, uint64_t address)
{
    uint64_t words[3], length;
    if (safe_read(address, words, sizeof words) != sizeof words)
        return 0;
    bool is_new = words[1] && (words[0] == address + 16 ? words[1] < 16
                                                        : words[1] <= words[2] && words[2] < 65536);
    length = is_new ? words[1] : safe_read_word(words[0] - 24);
    char ends[2];
    if (!length || length >= 65536 || safe_read(words[0] + length - 1, ends, 2) != 2 || !ends[0] ||
        ends[1] || !test_append_from(test, words[0], length))
        return 0;
    return is_new ? 32 : 8;
}

/* A suite with no test is setting itself up, or tearing itself down. */
static bool describe(uint64_t suite, uint64_t info, struct test *test)
{
    *test = (struct test){.runner = RUNNER_GOOGLETEST};
    if (!suite || suite % 8 || !is_vtable(safe_read_word(suite)) || !append_string(test, suite + 8))
        return false;
    if (!info)
        return true;
    struct test again = {0};
    size_t size = append_string(&again, info);
    if (!size || strcmp(again.name, test->name) != 0)
        return false;
    test_append(test, ".");
    return append_string(test, info + size);
}

static uint64_t find_current(struct test *test)
{
    uint64_t words[IMPL_WORDS], hash = 1;
    for (unsigned i = REPORTER_WORDS; i < IMPL_WORDS; i++)
        hash = hash_mix(hash, words[i] = own_word(gtest.impl + 8ULL * i));
    if (hash == LOAD(gtest.idle))
        return 0;
    for (unsigned i = REPORTER_WORDS; i + 1 < IMPL_WORDS; i++) {
        if (describe(words[i], words[i + 1], test)) {
            if (words[i + 1])
                STORE(gtest.current, gtest.impl + 8ULL * i);
            return gtest.impl + 8ULL * i;
        }
    }
    STORE(gtest.idle, hash);
    return 0;
}

uint64_t googletest_read(uint64_t known, struct test *test)
{
    /* The singleton is destroyed at exit. */
    bool exiting = threads_exiting();
    uint64_t at = LOAD(gtest.current);
    if (!at && (exiting || !(at = find_current(test))))
        return KEY_NO_TEST;
    uint64_t suite = exiting ? safe_read_word(at) : own_word(at);
    uint64_t info = exiting ? safe_read_word(at + 8) : own_word(at + 8);
    if (!suite)
        return KEY_NO_TEST;
    uint64_t key = test_key(hash_mix(hash_mix(1, suite), info));
    return key == known || describe(suite, info, test) ? key : KEY_NO_TEST;
}

/* The time is in milliseconds since 1970, far below any address. It came with GoogleTest 1.10. */
static bool find_result(struct test_handle *handle)
{
    enum { LONGEST_TEST = 7 * 24 * 3600 };
    uint64_t at = LOAD(gtest.current), info = at ? safe_read_word(at + 8) : 0;
    uint64_t seconds = (uint64_t)time(NULL) + 1;
    for (uint64_t i = FAILURES_BEFORE_TIME; info && i < INFO_WORDS; i++) {
        uint64_t began = safe_read_word(info + 8 * i);
        if (seconds - began / 1000 < LONGEST_TEST) {
            *handle = (struct test_handle){info, info + 8 * i, began};
            return true;
        }
    }
    return false;
}

static enum outcome read_result(const struct test_handle *handle)
{
    enum { ENTRY_SIZE = 112, OLD_ENTRY_SIZE = 40, SUCCESS = 0, SKIP = 3 };
    if (safe_read_word(LOAD(gtest.current) + 8) == handle->object)
        return OUTCOME_RUNNING;
    uint64_t vector = handle->field - 8ULL * FAILURES_BEFORE_TIME;
    uint64_t first = safe_read_word(vector), size = safe_read_word(vector + 8) - first;
    /* GTEST_SKIP and SUCCEED leave an entry too, which begins with its kind. */
    uint32_t kind = (uint32_t)safe_read_word(first);
    bool harmless =
        (size == ENTRY_SIZE || size == OLD_ENTRY_SIZE) && (kind == SUCCESS || kind == SKIP);
    return !size || harmless ? OUTCOME_PASSED : OUTCOME_FAILED;
}

const struct outcome_reader googletest_outcomes = {find_result, read_result};
