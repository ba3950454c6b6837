/*
 * Everything behind Babeltrace: the manifest, pages, stalls and other files of a trace, and the
 * model, rules and outputs with any events. The linker puts a tape in the reader's place.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "analyzer/analyzer.h"
#include "analyzer/output/html/html.h"
#include "analyzer/output/log.h"
#include "analyzer/output/timeline/perfetto.h"
#include "analyzer/read/ctf/reader_process.h"
#include "analyzer/symbols/object_file.h"
#include "format/trace_layout.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/tape.h"

#define FOLDER "trace"

static const GPtrArray *events;

__typeof__(reader_ask) ask_tape __asm__("__wrap_reader_ask");
__typeof__(reader_receive) receive_tape __asm__("__wrap_reader_receive");
__typeof__(object_file_create) open_nothing __asm__("__wrap_object_file_create");

bool ask_tape(struct reader *reader, const struct selection *selection, char **error)
{
    (void)error;
    reader->selection = *selection;
    return true;
}

/* Damage can give an event of either channel any type. */
void receive_tape(struct reader *reader, event_handler *handle, void *data, struct reading *reading)
{
    (void)reader;
    *reading = (struct reading){.problems = g_ptr_array_new()};
    FOR_EACH (const struct event, event, events)
        handle(event, data);
}

struct object_file *open_nothing(const char *path, struct bytes build_id)
{
    (void)path, (void)build_id;
    return NULL;
}

static void remove_files(struct arena *arena, const char *folder)
{
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));)
        remove(arena_printf(arena, "%s/%s", folder, name));
}

static void write_report(const struct report *report)
{
    report_write_text(report, fuzz_sink());
    report_write_json(report, fuzz_sink());
    report_write_junit(report, fuzz_sink());
    report_write_html(report, fuzz_sink());
}

static void write_everything(const struct report *report, size_t variant)
{
    g_autofree char *error = NULL;
    write_report(report);
    if (variant % 3 == 0) {
        struct report *redacted = report_redact(report);
        write_report(redacted);
        report_destroy(redacted);
    } else if (variant % 3 == 1) {
        struct export_options options = {.rank = -1, .to = UINT64_MAX};
        report_export(report, &options, fuzz_sink(), fuzz_sink(), &error);
    } else {
        struct log_options options = {.stacks = variant & 1, .summary = variant & 2};
        log_write(FOLDER, &options, fuzz_sink(), fuzz_sink(), &error);
    }
}

static const struct suppressions *some_suppressions(void)
{
    static const char text[] = "kernel=*gather* code=701\nid=api-error test=a*\n";
    static const struct suppressions *suppressions;
    char *error = NULL;
    if (!suppressions)
        suppressions =
            suppressions_create((const char *[]){fuzz_file(text, sizeof text - 1), NULL}, &error);
    g_assert(suppressions);
    return suppressions;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena *arena = arena_create();
    remove_files(arena, FOLDER "/" TRACE_PAGES);
    remove_files(arena, FOLDER);
    if (g_mkdir_with_parents(FOLDER "/" TRACE_PAGES, 0700) != 0)
        abort();
    events = tape_play(arena, data, size, FOLDER);

    char *error = NULL;
    struct report *report =
        report_create_with((const char *[]){FOLDER}, 1, some_suppressions(), &error);
    g_assert(!report != !error);
    if (report)
        write_everything(report, size);
    report_destroy(report);
    g_free(error);
    arena_destroy(arena);
    return 0;
}
