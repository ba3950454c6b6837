#include "analyzer/libraries/load_log.h"

#include <unistd.h>

#include "analyzer/libraries/record.h"
#include "common/read_file.h"
#include "common/text.h"
#include "format/trace_layout.h"

static void append_record(GString *bytes, struct record record)
{
    g_autofree char *time = g_strdup_printf("%" G_GINT64_FORMAT "000", g_get_monotonic_time());
    g_autofree char *cwd = g_get_current_dir();
    const char *texts[RECORD_TEXTS] = {
        (char[]){(char)record.kind, 0}, time, record.name, "", "", cwd, record.text};
    for (size_t i = 0; i < RECORD_TEXTS; i++)
        g_string_append_len(bytes, texts[i], (gssize)strlen(texts[i]) + 1);
}

void trace_note_start(const char *pages, int pid, const char *program)
{
    static const char *const names[] = {LOAD_LOG_VARIABLES};
    g_autoptr(GString) bytes = g_string_new(NULL);
    append_record(bytes, (struct record){RECORD_PROGRAM, .name = program, .text = ""});
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (g_getenv(names[i]))
            append_record(bytes, (struct record){RECORD_VARIABLE, .name = names[i],
                                                 .text = g_getenv(names[i])});
    g_autofree char *path = g_strdup_printf("%s/%d" START_SUFFIX, pages, pid);
    g_file_set_contents_full(path, bytes->str, (gssize)bytes->len, G_FILE_SET_CONTENTS_NONE, 0600,
                             NULL);
}

static struct record *read_record(struct arena *arena, const char **at, const char *end)
{
    const char *texts[RECORD_TEXTS];
    for (size_t i = 0; i < RECORD_TEXTS; i++) {
        const char *stop = memchr(*at, 0, (size_t)(end - *at));
        if (!stop)
            return NULL;
        texts[i] = *at;
        *at = stop + 1;
    }
    struct record record = {(enum record_kind)texts[0][0],
                            g_ascii_strtoull(texts[1], NULL, 10) & INT64_MAX,
                            texts[2],
                            texts[3],
                            texts[4],
                            texts[5],
                            texts[6]};
    return arena_copy(arena, &record, sizeof record);
}

static struct load_log *read_load_log(struct arena *arena, const char *path)
{
    static char buffer[2 * LOAD_LOG_MAX];
    int file = open_regular(path);
    ssize_t size = file < 0 ? -1 : read(file, buffer, sizeof buffer);
    if (file >= 0)
        close(file);
    if (size <= 0)
        return NULL;
    struct load_log *load_log = ARENA_NEW(arena, struct load_log);
    *load_log = (struct load_log){.pid = (uint32_t)g_ascii_strtoull(file_name(path), NULL, 10),
                                  .unstarted = g_str_has_suffix(path, START_SUFFIX),
                                  .records = arena_list(arena)};
    const char *at = arena_copy(arena, buffer, (size_t)size), *end = at + size;
    for (struct record *record; (record = read_record(arena, &at, end));) {
        g_ptr_array_add(load_log->records, record);
        if (record->kind == RECORD_PROGRAM && !load_log->program)
            load_log->program = record;
        if (record->kind == RECORD_END)
            load_log->end = record;
    }
    return load_log->program ? load_log : NULL;
}

GPtrArray *load_logs_read(struct arena *arena, const char *trace)
{
    GPtrArray *load_logs = arena_list(arena);
    GPtrArray *paths = list_folder(arena, arena_printf(arena, "%s/" TRACE_PAGES, trace));
    FOR_EACH (const char, path, paths) {
        bool ours = g_str_has_suffix(path, LOAD_LOG_SUFFIX) || g_str_has_suffix(path, START_SUFFIX);
        struct load_log *load_log = ours ? read_load_log(arena, path) : NULL;
        if (load_log)
            g_ptr_array_add(load_logs, load_log);
    }
    return load_logs;
}

uint64_t load_logs_latest_start(struct arena *arena, const char *trace)
{
    uint64_t time = 0;
    int file = open_regular(arena_printf(arena, "%s/" TRACE_PAGES "/" LATEST_START, trace));
    if (file < 0)
        return 0;
    bool whole = read(file, &time, sizeof time) == sizeof time;
    close(file);
    return whole ? time & INT64_MAX : 0;
}

const char *load_log_variable(const struct load_log *load_log, const char *name)
{
    FOR_EACH (const struct record, record, load_log->records)
        if (record->kind == RECORD_VARIABLE && strcmp(record->name, name) == 0)
            return record->text;
    return "";
}
