/* The order of glibc's search. Unlike the real one, it can be asked on behalf of any library. */
#include <string.h>

#include "analyzer/libraries/run_loader.h"
#include "common/elf_dynamic.h"
#include "common/text.h"
#include "format/cpu/facts.h"

#define DEFAULT_FOLDERS                                                                            \
    "/lib/" CPU_MULTIARCH ":/usr/lib/" CPU_MULTIARCH ":/lib64:/usr/lib64:/lib:/usr/lib"

static const char *absolute(const struct search *search, const char *path)
{
    const char *cwd = g_path_is_absolute(search->cwd) ? search->cwd : "/";
    return arena_adopt(search->machine->arena, g_canonicalize_filename(path, cwd), g_free);
}

static void add_place(struct arena *arena, GPtrArray *places, struct place place)
{
    FOR_EACH (const struct place, earlier, places)
        if (strcmp(earlier->folder, place.folder) == 0)
            return;
    g_ptr_array_add(places, arena_copy(arena, &place, sizeof place));
}

static void add_places(const struct search *search, GPtrArray *places, const char *reason,
                       const char *list, const char *owner)
{
    struct arena *arena = search->machine->arena;
    g_auto(GStrv) entries = g_strsplit_set(list, ":;", -1);
    for (char **entry = entries; *entry; entry++) {
        g_autoptr(GString) folder = g_string_new(**entry ? *entry : ".");
        g_string_replace(folder, "${ORIGIN}", "$ORIGIN", 0);
        g_string_replace(folder, "$ORIGIN", folder_of(arena, owner), 0);
        /* Tidying "link/.." would lead somewhere else. */
        const char *tidy = absolute(search, folder->str);
        bool differs = g_path_is_absolute(folder->str) && !is_same_file(tidy, folder->str) &&
                       g_file_test(folder->str, G_FILE_TEST_IS_DIR);
        add_place(arena, places,
                  (struct place){reason, differs ? arena_text(arena, folder->str) : tidy});
    }
}

GPtrArray *search_places(const struct search *search)
{
    struct arena *arena = search->machine->arena;
    GPtrArray *places = arena_list(arena);
    const char *requester = *search->requester ? search->requester : search->executable;
    struct elf_file own = elf_file_read(arena, requester);
    struct elf_file program = elf_file_read(arena, search->executable);
    if (!*own.runpath)
        add_places(search, places, "RPATH", own.rpath, requester);
    if (!*own.runpath && !*program.runpath)
        add_places(search, places, "RPATH", program.rpath, search->executable);
    add_places(search, places, "LD_LIBRARY_PATH", search->library_path, search->executable);
    add_places(search, places, "RUNPATH", own.runpath, requester);
    add_place(arena, places, (struct place){"cache", ""});
    add_places(search, places, "default folder", DEFAULT_FOLDERS, "");
    return places;
}

static const char *look_in(const struct search *search, const struct place *place, const char *name)
{
    struct arena *arena = search->machine->arena;
    if (*place->folder) {
        const char *path = arena_printf(arena, "%s/%s", place->folder, name);
        struct elf_file file = elf_file_read(arena, path);
        return file.usable || file.damaged ? path : NULL;
    }
    FOR_EACH (const char, path, search->machine->cache)
        if (strcmp(file_name(path), name) == 0 && g_file_test(path, G_FILE_TEST_EXISTS))
            return path;
    return NULL;
}

const char *search_find(const struct search *search, const char *name)
{
    if (strchr(name, '/')) {
        const char *path = absolute(search, name);
        return g_file_test(path, G_FILE_TEST_EXISTS) ? path : NULL;
    }
    GPtrArray *places = search_places(search);
    const char *path = NULL;
    FOR_EACH (const struct place, place, places)
        if ((path = look_in(search, place, name)))
            break;
    return path;
}

const char *search_reason(const struct search *search, const char *name, const char *path)
{
    g_auto(GStrv) preloads = g_strsplit_set(search->preload, ": ", -1);
    for (char **entry = preloads; *entry; entry++)
        if (**entry &&
            (strcmp(*entry, file_name(path)) == 0 || is_same_file(absolute(search, *entry), path)))
            return "LD_PRELOAD";
    if (strchr(name, '/'))
        return *name == '/' ? "absolute path" : "relative path";
    struct arena *arena = search->machine->arena;
    GPtrArray *places = search_places(search);
    FOR_EACH (const struct place, place, places) {
        const char *found = look_in(search, place, name);
        if (found)
            return is_same_file(folder_of(arena, found), folder_of(arena, path)) ? place->reason
                                                                                 : "unknown";
    }
    return "unknown";
}
