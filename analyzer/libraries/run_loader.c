/* Runs the real loader, as ldd does, and reads its complaints. */
#include "analyzer/libraries/run_loader.h"

#include <string.h>
#include <unistd.h>

#include "common/elf_dynamic.h"
#include "common/helper_process.h"
#include "common/text.h"
#include "format/cpu/facts.h"
#include "format/trace_layout.h"

enum { DEADLINE_S = 20 };

static void set_deadline(void *unused)
{
    (void)unused;
    helper_set_deadline(DEADLINE_S);
}

char **run_quietly(const char **command, const char **environment, const char *cwd)
{
    g_autofree char *out = NULL;
    g_autofree char *err = NULL;
    g_spawn_sync(cwd, (char **)command, (char **)environment, G_SPAWN_DEFAULT, set_deadline, NULL,
                 &out, &err, NULL, NULL);
    g_autofree char *both = g_strconcat(out ? out : "", err, NULL);
    return g_strsplit(both, "\n", -1);
}

static const char *group(struct arena *arena, const GMatchInfo *match, const char *name)
{
    char *text = g_match_info_fetch_named(match, name);
    return text ? arena_adopt(arena, text, g_free) : "";
}

struct problem *problem_parse(struct arena *arena, const char *message)
{
    static const struct {
        enum problem_kind kind;
        const char *pattern;
    } forms[] = {
        {PROBLEM_ABSENT, "^(?<library>.+): cannot open shared object file: No such file"},
        {PROBLEM_ABSENT, "^\t(?<library>.+) => not found$"},
        {PROBLEM_SYMBOL, "^(?<requester>.+): undefined symbol: (?<symbol>[^ ,]+)"},
        {PROBLEM_SYMBOL, "^undefined symbol: (?<symbol>[^ ,\t]+)[^\t]*\t\\((?<requester>.+)\\)$"},
        {PROBLEM_VERSION, "^(.+: )?(?<library>.+): version `(?<symbol>.+)' not found "
                          "\\(required by (?<requester>.+)\\)$"},
        {PROBLEM_OTHER, "error while loading shared libraries: (?<library>[^:]+): "},
        {PROBLEM_OTHER, "^(?<library>[^:]*)"},
    };
    struct problem *problem = ARENA_NEW(arena, struct problem);
    *problem = (struct problem){PROBLEM_OTHER, "", "", "", arena_text(arena, message)};
    for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
        g_autoptr(GRegex) regex = g_regex_new(forms[i].pattern, G_REGEX_RAW, 0, NULL);
        g_autoptr(GMatchInfo) match = NULL;
        if (g_regex_match(regex, message, 0, &match)) {
            *problem = (struct problem){forms[i].kind, group(arena, match, "library"),
                                        group(arena, match, "symbol"),
                                        group(arena, match, "requester"), problem->message};
            break;
        }
    }
    return problem;
}

static void add_preload(GString *list, const char *path)
{
    if (*path && !strpbrk(path, ": ") && strcmp(file_name(path), PRELOAD_FILE) != 0)
        g_string_append_printf(list, "%s:", path);
}

static char *preload_variable(const struct search *search, const GPtrArray *extra)
{
    GString *list = g_string_new("LD_PRELOAD=");
    g_auto(GStrv) preloads = g_strsplit_set(search->preload, ": ", -1);
    for (char **entry = preloads; *entry; entry++)
        add_preload(list, *entry);
    FOR_EACH (const char, path, extra)
        add_preload(list, path);
    return g_string_free(list, FALSE);
}

/* "\tNAME => PATH (ADDRESS)" or "\tPATH (ADDRESS)" */
static void read_line(const struct search *search, const char *line, struct rehearsal *rehearsal)
{
    static const char *const complaints[] = {"not found",
                                             "undefined symbol: ", "error while loading"};
    struct arena *arena = search->machine->arena;
    const char *address = g_strrstr(line, " (0x"), *arrow = strstr(line, " => ");
    if (*line == '\t' && address) {
        const char *start = arrow && arrow < address ? arrow + strlen(" => ") : line + 1;
        const char *path = arena_printf(arena, "%.*s", (int)MAX(address - start, 0), start);
        g_ptr_array_add(
            rehearsal->objects,
            (void *)(*path == '/' ? path : arena_printf(arena, "%s/%s", search->cwd, path)));
    } else if (HAS_ANY_PART(line, complaints) && !strstr(line, "weak version")) {
        g_ptr_array_add(rehearsal->problems, problem_parse(arena, line));
    }
}

struct rehearsal loader_rehearse(const struct search *search, const GPtrArray *extra, bool bind_now)
{
    struct arena *arena = search->machine->arena;
    struct rehearsal rehearsal = {arena_list(arena), arena_list(arena)};
    /* Another kind of loader might ignore the variables, and run the program. */
    const char *loader = elf_file_read(arena, search->executable).interpreter;
    if (strcmp(file_name(loader), CPU_LOADER) != 0)
        return rehearsal;
    g_autofree char *preload = preload_variable(search, extra);
    const char *environment[] = {"LD_TRACE_LOADED_OBJECTS=1",
                                 "LD_WARN=1",
                                 arena_printf(arena, "LD_LIBRARY_PATH=%s", search->library_path),
                                 preload,
                                 bind_now ? "LD_BIND_NOW=1" : NULL,
                                 NULL};
    g_auto(GStrv) lines =
        run_quietly((const char *[]){loader, search->executable, NULL}, environment,
                    g_file_test(search->cwd, G_FILE_TEST_IS_DIR) ? search->cwd : "/");
    g_ptr_array_add(rehearsal.objects, (void *)search->executable);
    for (char **line = lines; *line; line++)
        read_line(search, *line, &rehearsal);
    return rehearsal;
}
