#include "cli/run/environment.h"

#include "cli/storage/installation.h"
#include "common/error.h"
#include "common/procfs.h"
#include "format/events/runtime.h"
#include "format/trace_layout.h"

#include <glib.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * Without skip_constbank_memory the driver cuts the dump short. Never add skip_abort: it makes the
 * driver hide the fault from the program.
 */
#define DUMP_FLAGS                                                                                 \
    "skip_nonrelocated_elf_images,skip_global_memory,skip_shared_memory,skip_local_memory,"        \
    "skip_constbank_memory"

/* The driver keeps the file's name in 1024 bytes. */
enum { DUMP_FOLDER_LIMIT = 900 };

#define ENV_REGISTER_TIMEOUT "LTTNG_UST_REGISTER_TIMEOUT"

/* LTTng's default. */
#define REGISTER_TIMEOUT_MS 3000

/* Another name for a folder, with no awkward character in it. */
static char *create_alias(const struct workspace *workspace, const char *folder, const char *name,
                          char **error)
{
    g_autofree char *alias = g_build_filename(workspace->scratch, name, NULL);
    if (symlink(folder, alias) != 0) {
        error_set_errno(error, "cannot create %s", alias);
        return NULL;
    }
    return g_steal_pointer(&alias);
}

/*
 * The same, but left in place for processes that outlive the run. NULL unless the link is in a
 * folder that nobody else can change.
 */
static char *create_lasting_alias(const char *folder)
{
    g_autofree char *links = g_strdup_printf(SHARED_MEMORY "/cutrace-links-%u", geteuid());
    if (mkdir(links, 0700) == 0)
        chmod(links, 0700);
    struct stat info;
    if (lstat(links, &info) != 0 || info.st_uid != geteuid() ||
        (info.st_mode & (S_IFMT | ACCESSPERMS)) != (S_IFDIR | 0700))
        return NULL;
    g_autofree char *name = g_compute_checksum_for_string(G_CHECKSUM_SHA1, folder, -1);
    g_autofree char *alias = g_build_filename(links, name, NULL);
    if (symlink(folder, alias) != 0) {
        g_autofree char *target = g_file_read_link(alias, NULL);
        if (g_strcmp0(target, folder) != 0)
            return NULL;
    }
    return g_steal_pointer(&alias);
}

/* The loader splits LD_PRELOAD at spaces and colons and expands $NAME, with no way to quote. */
static char *preload_path(const struct workspace *workspace, char **error)
{
    if (!strpbrk(workspace->libraries, " :$"))
        return g_build_filename(workspace->libraries, PLATFORM_FOLDER, PRELOAD_FILE, NULL);

    g_autofree char *alias = create_lasting_alias(workspace->libraries);
    if (!alias)
        alias = create_alias(workspace, workspace->libraries, "lib", error);
    return alias ? g_build_filename(alias, PLATFORM_FOLDER, PRELOAD_FILE, NULL) : NULL;
}

/* An enclosing run's preload is dropped: two of them would record every call twice. */
static char *preload_list(const char *ours)
{
    GString *list = g_string_new(NULL);
    const char *rest = g_getenv("LD_PRELOAD");
    while (rest && *rest) {
        size_t length = strcspn(rest, " :");
        g_autofree char *entry = g_strndup(rest, length);
        if (length > 0 && !g_str_equal(basename(entry), PRELOAD_FILE))
            g_string_append_printf(list, "%s%c", entry, rest[length] ? rest[length] : ':');
        rest += length + (rest[length] != '\0');
    }
    return g_string_free(g_string_append(list, ours), FALSE);
}

/* The driver expands %p and its kin anywhere in the path. */
static char *dump_pattern(const struct workspace *workspace, char **error)
{
    bool plain = !strchr(workspace->dumps, '%') && strlen(workspace->dumps) < DUMP_FOLDER_LIMIT;
    g_autofree char *folder = plain ? g_strdup(workspace->dumps)
                                    : create_alias(workspace, workspace->dumps, TRACE_DUMPS, error);
    return folder ? g_build_filename(folder, "%p" DUMP_SUFFIX, NULL) : NULL;
}

static char **set_or_unset(char **variables, const char *name, const char *value)
{
    return value ? g_environ_setenv(variables, name, value, TRUE)
                 : g_environ_unsetenv(variables, name);
}

/*
 * A driver that ignores the flags would dump all of the GPU's memory. It knows an older variable,
 * which later ones complain of, so that is set only where the driver may be so old.
 */
static bool driver_knows_dump_flags(void)
{
    enum { FIRST_WITH_FLAGS = 550 }; /* CUDA 12.4 */
    g_autofree char *version = procfs_module_version();
    return g_ascii_strtoull(version, NULL, 10) >= FIRST_WITH_FLAGS;
}

/* The driver dumps when something is written to a pipe, by default one in the working folder. */
static char **ask_for_dumps(char **variables, const char *pattern, const char *pipe)
{
    const char *settings[][2] = {
        {"CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "1"},
        {"CUDA_COREDUMP_GENERATION_FLAGS", DUMP_FLAGS},
        {"CUDA_COREDUMP_FILE", pattern},
        /* Older ways to set the flags, skip_abort among them. */
        {"CUDA_ENABLE_CPU_COREDUMP_ON_EXCEPTION", NULL},
        {"CUDA_ENABLE_LIGHTWEIGHT_COREDUMP", driver_knows_dump_flags() ? NULL : "1"},
        {pipe ? "CUDA_ENABLE_USER_TRIGGERED_COREDUMP" : NULL, "1"},
        {"CUDA_COREDUMP_PIPE", pipe},
    };
    g_autoptr(GString) overridden = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(settings) && settings[i][0]; i++) {
        const char *name = settings[i][0], *ours = settings[i][1], *theirs = g_getenv(name);
        if (theirs && g_strcmp0(theirs, ours) != 0)
            g_string_append_printf(overridden, "%s%s", overridden->len ? ", " : "", name);
        variables = set_or_unset(variables, name, ours);
    }
    if (overridden->len)
        fprintf(stderr, "cutrace: --mode deep overrides your %s\n", overridden->str);
    return variables;
}

static char **ask_for_cupti(char **variables, const struct options *options,
                            const struct workspace *workspace)
{
    if (options->deep && g_str_equal(options->cupti, "on"))
        fputs("cutrace: --mode deep overrides --cupti on: CUPTI would prevent the dump\n", stderr);
    bool wanted = g_str_equal(options->cupti, "auto") || g_str_equal(options->cupti, "on");
    /* NVTX serves one tool. The user's keeps it, but an enclosing run's does not. */
    const char *theirs = g_getenv(ENV_NVTX);
    if (theirs && !g_str_equal(basename(theirs), CUPTI_TRACER_FILE))
        return variables;
    g_autofree char *ours = g_build_filename(workspace->libraries, CUPTI_TRACER_FILE, NULL);
    return set_or_unset(variables, ENV_NVTX, wanted ? ours : NULL);
}

/* What a program does before it has reached the daemon is lost. A negative value waits forever. */
static char **allow_time_to_register(char **variables)
{
    const char *theirs = g_getenv(ENV_REGISTER_TIMEOUT);
    gint64 ms = theirs ? g_ascii_strtoll(theirs, NULL, 10) : REGISTER_TIMEOUT_MS;
    if (ms < 0 || ms >= REGISTER_TIMEOUT_MS)
        return variables;
    return set_or_unset(variables, ENV_REGISTER_TIMEOUT, G_STRINGIFY(REGISTER_TIMEOUT_MS));
}

char **environment_create(const struct options *options, const struct workspace *workspace,
                          char **error)
{
    g_autofree char *preload = preload_path(workspace, error);
    if (!preload)
        return NULL;
    g_autofree char *list = preload_list(preload);
    g_autofree char *dumps = NULL;
    if (options->deep && !(dumps = dump_pattern(workspace, error)))
        return NULL;

    char **variables = g_get_environ();
    g_autofree char *pipe = g_build_filename(workspace->scratch, DUMP_PIPE_PREFIX "%p", NULL);
    if (dumps)
        variables = ask_for_dumps(variables, dumps, options->hang_kill ? pipe : NULL);
    variables = g_environ_setenv(variables, "LD_PRELOAD", list, TRUE);
    /* The preload's default for this is hidden by a program that has defaults of its own. */
    const char *sanitizer = g_getenv("ASAN_OPTIONS");
    g_autofree char *relaxed = g_strjoin(":", "verify_asan_link_order=0", sanitizer, NULL);
    variables = g_environ_setenv(variables, "ASAN_OPTIONS", relaxed, TRUE);
    variables = g_environ_setenv(variables, "LTTNG_HOME", workspace->lttng_home, TRUE);
    variables = allow_time_to_register(variables);
    variables = g_environ_setenv(variables, ENV_PAGES, workspace->pages, TRUE);
    g_autofree char *self = realpath("/proc/self/exe", NULL);
    variables = set_or_unset(variables, ENV_COMMAND, self);
    g_autofree char *words = g_strdup_printf(
        "mode=%s,marks=%s,cupti=%s%s%s", options->mode, options->marks, options->cupti,
        options->all_calls ? ",all-calls" : "", options->kernel_times ? ",kernel-times" : "");
    variables = g_environ_setenv(variables, ENV_OPTIONS, words, TRUE);
    return ask_for_cupti(variables, options, workspace);
}
