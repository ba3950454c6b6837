/* Finds the ancestor that CTest started, and the test in the build folder that has its command. */
#include <dirent.h>
#include <strings.h>

#include "preload/libc/ctest_command.h"
#include "preload/recorder/test_runners/ctest_file.h"
#include "preload/recorder/test_runners/runners.h"

#define ANCESTORS_MAX 64
#define DEPTH_MAX 32
#define FILES_MAX 16384
#define MATCHES_MAX 256
#define INTERPRETER_WORDS 2 /* that a #! line puts first */

/* Tests with one command are told apart by these. */
enum { SCORE_VARIABLE = 1, SCORE_FOLDER = 64, SCORE_PATH = 128, SCORE_WRONG_VARIABLE = -1024 };

struct match {
    char *name;
    int score;
    bool same_folder;
};

struct search {
    char folder[PATH_MAX];
    char *command_text, *environment;
    size_t environment_size, count, match_count;
    const char *words[CMAKE_WORDS_MAX];
    struct match matches[MATCHES_MAX];
    unsigned files;
    struct cmake_command command;
};

static void proc_path(char path[static 64], uint64_t pid, const char *name)
{
    snprintf(path, 64, "/proc/%u/%s", (unsigned)pid, name);
}

static void read_link(int folder, const char *path, char target[PATH_MAX])
{
    ssize_t length = readlinkat(folder, path, target, PATH_MAX - 1);
    target[length < 0 ? 0 : length] = 0;
}

/* CTest changes its working folder for each test that it starts, but keeps its log open. */
static void find_build_folder(uint64_t ctest, char folder[PATH_MAX])
{
    char path[64], *log = NULL;
    proc_path(path, ctest, "fd");
    DIR *files = opendir(path);
    for (const struct dirent *file; files && !log && (file = readdir(files));) {
        read_link(dirfd(files), file->d_name, folder);
        log = strstr(folder, "/Testing/Temporary/LastTest");
    }
    if (files)
        closedir(files);
    proc_path(path, ctest, "cwd");
    if (log)
        *log = 0;
    else
        read_link(AT_FDCWD, path, folder);
}

static void read_command(struct search *search, const struct process_stat *child)
{
    char path[PATH_MAX];
    size_t size = 0, at = sizeof(struct ctest_note);
    struct ctest_note note = {(uint64_t)child->pid, child->born};
    char *text = ctest_note_path(path, preload->settings.pages, child->pid)
                     ? read_whole_file(path, &size)
                     : NULL;
    if (text && size > at && memcmp(text, &note, sizeof note) == 0) {
        text_append(search->folder, PATH_MAX, text + at, strlen(text + at));
        at += strlen(text + at) + 1;
    } else {
        free(text);
        proc_path(path, child->pid, "cwd");
        read_link(AT_FDCWD, path, search->folder);
        proc_path(path, child->pid, "cmdline");
        text = read_whole_file(path, &size);
        at = 0;
    }
    search->command_text = text;
    for (; text && at < size && search->count < CMAKE_WORDS_MAX; at += strlen(text + at) + 1)
        search->words[search->count++] = text + at;
    proc_path(path, child->pid, "environ");
    search->environment = read_whole_file(path, &search->environment_size);
}

static bool same_file(const char *left, const char *right)
{
    char *a = realpath(left, NULL), *b = realpath(right, NULL);
    bool same = a && b && strcmp(a, b) == 0;
    free(a);
    free(b);
    return same;
}

static struct match *match_named(struct search *search, const char *name)
{
    for (size_t i = 0; i < search->match_count; i++)
        if (strcmp(search->matches[i].name, name) == 0)
            return &search->matches[i];
    return NULL;
}

/* add_test(NAME PROGRAM ARGUMENTS...) */
static void add_test(struct search *search, const char *folder)
{
    const struct cmake_command *command = &search->command;
    size_t count = command->count - 1;
    if (command->count < 2 || count > search->count || search->count - count > INTERPRETER_WORDS)
        return;
    const char *const *ours = search->words + search->count - count, *const *its =
                                                                         command->words + 1;
    for (size_t i = 1; i < count; i++)
        if (strcmp(ours[i], its[i]) != 0)
            return;
    bool same_path = *its[0] == '/' && same_file(ours[0], its[0]);
    if ((!same_path && strcmp(basename(ours[0]), basename(its[0])) != 0) ||
        match_named(search, command->words[0]))
        return;
    char *name = search->match_count < MATCHES_MAX ? strdup(command->words[0]) : NULL;
    if (name)
        search->matches[search->match_count++] =
            (struct match){name, same_path ? SCORE_PATH : 0, same_file(folder, search->folder)};
}

/* `list` is A=1;B=2 */
static int score_environment(const struct search *search, const char *list)
{
    int score = 0;
    const char *end = search->environment + search->environment_size;
    for (size_t length; search->environment && *list; list += length + (list[length] == ';')) {
        length = strcspn(list, ";");
        bool found = false;
        for (const char *entry = search->environment; entry < end; entry += strlen(entry) + 1)
            found |= strncmp(entry, list, length) == 0 && !entry[length];
        score += found ? SCORE_VARIABLE : length ? SCORE_WRONG_VARIABLE : 0;
    }
    return score;
}

/* set_tests_properties(NAMES... PROPERTIES KEY VALUE...) */
static void set_properties(struct search *search)
{
    const char *const *words = search->command.words;
    size_t count = search->command.count, names = 0;
    while (names < count && strcmp(words[names], "PROPERTIES") != 0)
        names++;
    for (size_t i = 0; i < names; i++) {
        struct match *match = match_named(search, words[i]);
        for (size_t key = names + 1; match && key + 1 < count; key += 2) {
            if (strcmp(words[key], "WORKING_DIRECTORY") == 0)
                match->same_folder = same_file(words[key + 1], search->folder);
            else if (strcmp(words[key], "ENVIRONMENT") == 0)
                match->score += score_environment(search, words[key + 1]);
        }
    }
}

static char *joined(const char *folder, const char *name)
{
    char *path;
    return asprintf(&path, "%s/%s", *name == '/' ? "" : folder, name) < 0 ? NULL : path;
}

/* NOLINTNEXTLINE(misc-no-recursion): to DEPTH_MAX */
static void read_tests(struct search *search, const char *folder, const char *file, int depth)
{
    size_t size;
    char *path = depth < DEPTH_MAX && search->files++ < FILES_MAX ? joined(folder, file) : NULL;
    char *text = path ? read_whole_file(path, &size) : NULL;
    const struct cmake_command *command = &search->command;
    for (char *at = text; at && cmake_next(&at, &search->command);) {
        if (strcasecmp(command->name, "add_test") == 0) {
            add_test(search, folder);
        } else if (strcasecmp(command->name, "set_tests_properties") == 0) {
            set_properties(search);
        } else if (strcasecmp(command->name, "include") == 0 && command->count) {
            read_tests(search, folder, command->words[0], depth + 1);
        } else if (strcasecmp(command->name, "subdirs") == 0 && command->count) {
            char *inner = joined(folder, command->words[0]);
            if (inner)
                read_tests(search, inner, "CTestTestfile.cmake", depth + 1);
            free(inner);
        }
    }
    free(text);
    free(path);
}

static int score_of(const struct match *match)
{
    return match->score + (match->same_folder ? SCORE_FOLDER : 0);
}

/* Tests that nothing tells apart are all named. */
static void name_best(const struct search *search, struct test *test)
{
    int best = INT_MIN;
    for (size_t i = 0; i < search->match_count; i++)
        best = score_of(&search->matches[i]) > best ? score_of(&search->matches[i]) : best;
    for (size_t i = 0; i < search->match_count; i++) {
        if (score_of(&search->matches[i]) == best) {
            test_append(test, *test->name ? " or " : "");
            test_append(test, search->matches[i].name);
        }
    }
}

static bool find_test(const struct process_stat *child, struct test *test)
{
    struct search *search = calloc(1, sizeof *search);
    if (!search)
        return false;
    char folder[PATH_MAX];
    read_command(search, child);
    find_build_folder(child->parent, folder);
    read_tests(search, folder, "CTestTestfile.cmake", 0);
    *test = (struct test){.runner = RUNNER_CTEST};
    name_best(search, test);
    for (size_t i = 0; i < search->match_count; i++)
        free(search->matches[i].name);
    free(search->command_text);
    free(search->environment);
    free(search);
    return *test->name;
}

bool ctest_owner(struct test *test)
{
    struct process_stat child, parent;
    if (!process_stat_of(getpid(), &child))
        return false;
    /* A ctest that knows no such test may be a `ctest --build-and-test` under another. */
    for (int i = 0; i < ANCESTORS_MAX && process_stat_of(child.parent, &parent);
         i++, child = parent)
        if (is_ctest(&parent) && find_test(&child, test))
            return true;
    return false;
}
