/* Keeps the open NVTX ranges, in a fixed amount of memory. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "cupti_tracer/tracer.h"

#define DEPTH_MAX 32
#define STARTED_MAX 256
#define TEXTS 8192 /* more than the launches that the driver lets a program have in flight */
#define SEPARATOR " > "
#define ELLIPSIS "..."

static __thread struct own {
    char names[DEPTH_MAX][RANGE_NAME_SIZE];
    uint32_t depth;
    uint32_t id;      /* of their text, or 0 if they have changed */
    uint64_t changes; /* of the started ranges, when that was made */
    uint64_t number;  /* of the thread, once it has started a range */
} own;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct started {
    uint64_t id, thread;
    char name[RANGE_NAME_SIZE];
} started[STARTED_MAX]; /* oldest first */
static uint32_t started_count;
static uint64_t changes;
static uint32_t newest_text;
static char texts[TEXTS][RANGE_TEXT_SIZE];

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(take_lock, drop_lock, drop_lock);
}

static void announce(enum range_edge edge, uint64_t id, const char *name)
{
    const struct cupti_tracer_host *recorder = __atomic_load_n(&host, __ATOMIC_ACQUIRE);
    if (recorder)
        recorder->range(&(struct event_range){edge, id, name});
}

static void copy_name(char to[RANGE_NAME_SIZE], const char *name)
{
    size_t length = strnlen(name, RANGE_NAME_SIZE - 1);
    memcpy(to, name, length);
    to[length] = 0;
}

void range_push(const char *name)
{
    if (own.depth < DEPTH_MAX)
        copy_name(own.names[own.depth], name);
    own.depth++;
    own.id = 0;
    announce(RANGE_PUSH, 0, name);
}

void range_pop(void)
{
    if (!own.depth)
        return;
    own.depth--;
    own.id = 0;
    announce(RANGE_POP, 0, own.depth < DEPTH_MAX ? own.names[own.depth] : "");
}

static void forget_started(uint32_t index)
{
    memmove(&started[index], &started[index + 1], (--started_count - index) * sizeof *started);
}

uint64_t range_start(const char *name)
{
    take_lock();
    uint64_t id = __atomic_add_fetch(&changes, 1, __ATOMIC_RELAXED);
    own.number = own.number ? own.number : id;
    if (started_count == STARTED_MAX)
        forget_started(0);
    started[started_count] = (struct started){.id = id, .thread = own.number};
    copy_name(started[started_count++].name, name);
    drop_lock();
    announce(RANGE_START, id, name);
    return id;
}

void range_end(uint64_t id)
{
    char name[RANGE_NAME_SIZE] = "";
    take_lock();
    for (uint32_t i = started_count; i-- > 0;) {
        if (started[i].id == id) {
            copy_name(name, started[i].name);
            forget_started(i);
            __atomic_add_fetch(&changes, 1, __ATOMIC_RELAXED);
            break;
        }
    }
    drop_lock();
    announce(RANGE_END, id, name);
}

/* The text grows leftwards from the innermost name, so that it is the outer ones that drop out. */
static bool prepend(char **first, const char *limit, const char *name)
{
    size_t length = strlen(name), separator = **first ? strlen(SEPARATOR) : 0;
    bool fits = (size_t)(*first - limit) >= length + separator + strlen(ELLIPSIS SEPARATOR);
    if (!fits)
        length = strlen(name = ELLIPSIS);
    memcpy(*first -= separator, SEPARATOR, separator);
    memcpy(*first -= length, name, length);
    return fits;
}

static void compose(char text[RANGE_TEXT_SIZE])
{
    char *first = &text[RANGE_TEXT_SIZE - 1];
    *first = 0;
    bool room = own.depth <= DEPTH_MAX || prepend(&first, text, ELLIPSIS);
    for (uint32_t i = own.depth < DEPTH_MAX ? own.depth : DEPTH_MAX; room && i-- > 0;)
        room = prepend(&first, text, own.names[i]);
    for (uint32_t i = started_count; room && i-- > 0;)
        if (started[i].thread == own.number)
            room = prepend(&first, text, started[i].name);
    memmove(text, first, strlen(first) + 1);
}

uint32_t range_id(void)
{
    if (!own.depth && !own.number)
        return 0;
    if (own.id && (!own.number || own.changes == __atomic_load_n(&changes, __ATOMIC_RELAXED)) &&
        __atomic_load_n(&newest_text, __ATOMIC_RELAXED) - own.id < TEXTS / 2)
        return own.id;
    take_lock();
    own.id = __atomic_add_fetch(&newest_text, 1, __ATOMIC_RELAXED);
    own.changes = changes;
    compose(texts[own.id % TEXTS]);
    drop_lock();
    return own.id;
}

void range_text(uint32_t id, char text[RANGE_TEXT_SIZE])
{
    take_lock();
    snprintf(text, RANGE_TEXT_SIZE, "%s", id && newest_text - id < TEXTS ? texts[id % TEXTS] : "");
    drop_lock();
}
