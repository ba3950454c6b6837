#include "analyzer/device_code/disassembler.h"

#include "common/helper_process.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "format/host/nvidia_wheels.h"

#define TOOL "nvdisasm"

/* Seen from the folder of a library in a toolkit, in NVIDIA's wheels, in Triton and in PyTorch. */
static const char *const beside_libraries[] = {
    "../bin",
    "../../../bin",
    "../../cuda_nvdisasm/bin",
    "../backends/nvidia/bin",
    "../../nvidia/cu13/bin",
    "../../triton/backends/nvidia/bin",
    "../../../triton/backends/nvidia/bin",
};

/* Like a shell's search, but never of the working folder. */
static void consider(GPtrArray *tools, const char *folder, const char *below)
{
    if (!folder || *folder != '/')
        return;
    g_autofree char *path = g_build_filename(folder, below, TOOL, NULL);
    char *real = realpath(path, NULL);
    if (real && access(real, X_OK) == 0 &&
        !g_ptr_array_find_with_equal_func(tools, real, g_str_equal, NULL))
        g_ptr_array_add(tools, real);
    else
        free(real);
}

static GPtrArray *find_tools(const struct surroundings *surroundings)
{
    GPtrArray *tools = g_ptr_array_new_with_free_func(free);
    const char *path = g_hash_table_lookup(surroundings->variables, "PATH");
    g_auto(GStrv) folders = g_strsplit(path ? path : "", ":", -1);
    for (char **folder = folders; *folder; folder++) {
        g_autofree char *nvcc = g_build_filename(*folder, "nvcc", NULL);
        g_autofree char *real = **folder == '/' ? realpath(nvcc, NULL) : NULL;
        g_autofree char *beside_nvcc = real ? g_path_get_dirname(real) : NULL;
        consider(tools, *folder, ".");
        consider(tools, beside_nvcc, ".");
    }
    consider(tools, g_hash_table_lookup(surroundings->variables, "CUDA_HOME"), "bin");
    consider(tools, g_hash_table_lookup(surroundings->variables, "CUDA_PATH"), "bin");
    FOR_EACH (const char, library, surroundings->libraries) {
        g_autofree char *folder = g_path_get_dirname(library);
        for (size_t i = 0; i < G_N_ELEMENTS(beside_libraries); i++)
            consider(tools, folder, beside_libraries[i]);
    }
    glob_t wheels = nvidia_wheels_beside("/proc/self/exe", 2);
    for (size_t i = 0; i < wheels.gl_pathc; i++)
        consider(tools, wheels.gl_pathv[i], "bin");
    globfree(&wheels);
    consider(tools, "/usr/local/cuda", "bin");
    return tools;
}

struct child {
    int input;
    unsigned seconds;
};

static void prepare_child(void *data)
{
    const struct child *child = data;
    helper_set_deadline(child->seconds);
    dup2(child->input, STDIN_FILENO);
}

static char *run_tool(const char *tool, const char *arch, struct child *child)
{
    const char *command[] = {tool, "--binary", arch, "/proc/self/fd/0", NULL};
    g_autofree char *listing = NULL;
    int status;
    bool ran = g_spawn_sync(NULL, (char **)command, NULL, G_SPAWN_STDERR_TO_DEV_NULL, prepare_child,
                            child, &listing, NULL, &status, NULL);
    return ran && status == 0 ? g_steal_pointer(&listing) : NULL;
}

/* One from an older toolkit refuses a newer GPU's code, so each gets its turn. */
char *disassemble(const struct surroundings *surroundings, const struct code *target,
                  const GByteArray *machine_code, gint64 deadline)
{
    g_autoptr(GPtrArray) tools = find_tools(surroundings);
    g_autofree char *arch =
        g_strdup_printf("SM%u%s", target->arch, target->suffix == 'a' ? "a" : "");
    int input = memfd_create("code", MFD_CLOEXEC);
    bool is_written = write(input, machine_code->data, machine_code->len) == machine_code->len;
    char *listing = NULL;
    for (guint i = 0; is_written && !listing && i < tools->len; i++) {
        gint64 seconds = (deadline - g_get_monotonic_time()) / G_USEC_PER_SEC;
        if (seconds > 0)
            listing = run_tool(tools->pdata[i], arch, &(struct child){input, (unsigned)seconds});
    }
    if (input >= 0)
        close(input);
    return listing;
}
