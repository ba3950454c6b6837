/* Says which copy won, and how to make another one win. */
#include <stdlib.h>
#include <string.h>

#include "analyzer/libraries/load_results.h"
#include "analyzer/rules/setup/library_advice.h"
#include "common/text.h"

enum { COPIES_SHOWN = 3 };

/* For a name that a copy's own folder lacks. Left unquoted, for the shell to expand. */
#define LINKS "\"$HOME\"/.local/lib/cuda-links"

int library_version_compare(const char *a, const char *b)
{
    return strverscmp(a, b);
}

const char *library_describe(struct arena *arena, const struct library_copy *copy)
{
    const char *origin = copy->stub ? "stub" : strcmp(copy->origin, "other") ? copy->origin : "";
    if (!*copy->version && !*origin)
        return copy->path;
    return arena_printf(arena, "%s (%s%s%s)", copy->path, copy->version,
                        *copy->version && *origin ? ", " : "", origin);
}

static const char *word(struct arena *arena, const char *text)
{
    return arena_adopt(arena, format_word(text), g_free);
}

static const char *explain_reason(struct arena *arena, const struct library_choice *choice)
{
    const char *reason = choice->reason, *requester = file_name(choice->requester);
    if (strcmp(reason, "LD_LIBRARY_PATH") == 0)
        return "its folder is the first in LD_LIBRARY_PATH that has that name";
    if (strcmp(reason, "RUNPATH") == 0)
        return arena_printf(arena, "its folder is in the RUNPATH of %s", requester);
    if (strcmp(reason, "RPATH") == 0)
        return "its folder is in an RPATH, which comes before LD_LIBRARY_PATH";
    if (strcmp(reason, "cache") == 0)
        return "the loader's cache lists it first";
    if (strcmp(reason, "default folder") == 0)
        return "it is in one of the loader's default folders";
    if (strcmp(reason, "LD_PRELOAD") == 0)
        return "LD_PRELOAD names it";
    if (g_str_has_suffix(reason, " path"))
        return arena_printf(arena, "%s asked for it by its %s", requester, reason);
    return NULL;
}

void finding_note_copies(struct finding *finding, const char *lead, const GPtrArray *copies)
{
    for (guint i = 0; i < MIN(copies->len, COPIES_SHOWN); i++)
        finding_note(finding, "%s %s", lead, library_describe(finding->arena, copies->pdata[i]));
    if (copies->len > COPIES_SHOWN)
        finding_note(finding, "cutrace doctor lists %u more", copies->len - COPIES_SHOWN);
}

void finding_note_choice(struct finding *finding, const struct library_choice *choice)
{
    const char *why = explain_reason(finding->arena, choice);
    finding_note(finding, "%s led to %s%s%s", file_name(choice->name),
                 library_describe(finding->arena, choice->winner), why ? ", because " : "",
                 why ? why : "");
    finding_note_copies(finding, "another copy is", choice->others);
    finding_detail(finding, "library", file_name(choice->name));
    finding_detail(finding, "path", choice->winner->path);
    finding_detail(finding, "version", choice->winner->version);
    finding_detail(finding, "origin", choice->winner->origin);
    finding_detail(finding, "reason", choice->reason);
}

/* An empty entry would stand for the working folder, so the colon comes only with a neighbour. */
static const char *export_list(struct arena *arena, const char *variable, const char *entries,
                               bool first)
{
    return first ? arena_printf(arena, "export %s=%s${%s:+:$%s}", variable, entries, variable,
                                variable)
                 : arena_printf(arena, "export %s=${%s:+$%s:}%s", variable, variable, variable,
                                entries);
}

const char *command_to_find(struct arena *arena, const char *name, const struct library_copy *copy,
                            bool first)
{
    const char *folder = word(arena, folder_of(arena, copy->path));
    if (g_ptr_array_find_with_equal_func(copy->names, name, g_str_equal, NULL))
        return export_list(arena, "LD_LIBRARY_PATH", folder, first);
    if (!g_str_has_suffix(name, ".so") && strcmp(name, copy->soname) != 0)
        return NULL;
    return arena_printf(
        arena, "mkdir -p " LINKS " && ln -sf %s " LINKS "/%s && %s", word(arena, copy->path),
        word(arena, name),
        export_list(arena, "LD_LIBRARY_PATH", arena_printf(arena, LINKS ":%s", folder), first));
}

static bool is_folder_of(const char *entry, const struct library_copy *copy)
{
    g_autofree char *folder = g_path_get_dirname(copy->path);
    g_autofree char *tidy = g_canonicalize_filename(entry, "/");
    return strcmp(tidy, folder) == 0 || is_same_file(entry, folder);
}

bool is_in_library_path(const struct library_choice *choice, const struct library_copy *copy)
{
    g_auto(GStrv) entries =
        g_strsplit_set(choice->library_path ? choice->library_path : "", ":;", -1);
    for (char **entry = entries; *entry; entry++)
        if (is_folder_of(*entry, copy))
            return true;
    return false;
}

bool finding_help_drop_stubs(struct finding *finding, const struct library_choice *choice)
{
    if (!is_in_library_path(choice, choice->winner))
        return false;
    g_auto(GStrv) entries = g_strsplit_set(choice->library_path, ":;", -1);
    g_autoptr(GString) rest = g_string_new(NULL);
    bool others = false;
    for (char **entry = entries; *entry; entry++) {
        bool stub = false;
        FOR_EACH (const struct library_copy, copy, choice->others)
            stub |= copy->stub && is_folder_of(*entry, copy);
        others |= stub;
        if (**entry && !stub && !is_folder_of(*entry, choice->winner))
            g_string_append_printf(rest, "%s%s", rest->len ? ":" : "", *entry);
    }
    if (others)
        finding_help(finding, "take every stub's folder off the search path: %s%s",
                     rest->len ? "export LD_LIBRARY_PATH=" : "unset LD_LIBRARY_PATH",
                     rest->len ? word(finding->arena, rest->str) : "");
    return others;
}

/* Whether a folder put first in the user's own LD_LIBRARY_PATH would be searched first. */
static bool yields_to_library_path(const struct finding *finding,
                                   const struct library_choice *choice)
{
    static const char *const later[] = {"LD_LIBRARY_PATH", "RUNPATH", "cache", "default folder"};
    const struct load_results *load_results = process_load_results(finding->process);
    if (!HAS_ANY_PREFIX(choice->reason, later))
        return false;
    return !load_results ||
           strcmp(load_results->library_path, load_results->outer_library_path) == 0;
}

void finding_help_prefer(struct finding *finding, const struct library_choice *choice,
                         const struct library_copy *copy)
{
    struct arena *arena = finding->arena;
    const char *name = file_name(choice->name), *path = word(arena, copy->path);
    const char *by_search = command_to_find(arena, name, copy, true);
    bool by_path = strchr(choice->name, '/') && strcmp(choice->reason, "LD_PRELOAD") != 0;
    bool same_soname = *copy->soname && strcmp(copy->soname, choice->winner->soname) == 0;
    bool preloaded = strcmp(choice->reason, "LD_PRELOAD") == 0;
    finding_detail(finding, "other_path", copy->path);
    finding_detail(finding, "other_version", copy->version);
    if (by_search && yields_to_library_path(finding, choice))
        finding_help(finding, "put the other copy first: %s", by_search);
    else if (!by_path && same_soname && (preloaded || strcmp(name, copy->soname) == 0) &&
             !strpbrk(copy->path, ": "))
        finding_help(finding, "load the other copy ahead of any search: %s",
                     export_list(arena, "LD_PRELOAD", path, true));
    else if (preloaded)
        finding_help(finding, "in LD_PRELOAD, replace %s with %s", choice->winner->path,
                     copy->path);
    else if (by_search || by_path)
        finding_help(finding,
                     "point the program at %s; or link that in this one's place, with a backup: "
                     "ln -sb %s %s",
                     copy->path, path, word(arena, choice->winner->path));
    else
        finding_help(finding, "%s asks for %s by name; use a build of it that is made for %s",
                     file_name(choice->requester), name, copy->path);
}

#define DOUBT_OF_ERROR "the only link is that the command failed afterwards"
#define DOUBT_OF_WARNING "this need not have stopped the command"
#define OTHER_CAUSE ", so the failure may have another cause"

void finding_admit_doubt(struct finding *finding)
{
    if (!trace_command_failed(finding->process->trace))
        return;
    finding->certainty = CERTAINTY_LIKELY;
    finding_note(finding, "%s" OTHER_CAUSE,
                 finding->severity == SEVERITY_ERROR ? DOUBT_OF_ERROR : DOUBT_OF_WARNING);
}

void finding_withdraw_doubt(struct finding *finding)
{
    finding_remove_note(finding, DOUBT_OF_WARNING OTHER_CAUSE);
}
