/* What the kernel and the environment say about the GPUs, for when the driver will not. */
#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "preload/recorder/libraries/library_errors.h"
#include "preload/recorder/map.h"

#define VERSION_SIZE 32
#define LOOKS_MAX 16

/* The first word like 580.95.05. */
static bool read_version(const char *path, char version[VERSION_SIZE])
{
    char text[256] = "";
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t count = read(file, text, sizeof text - 1);
    close(file);
    char *rest;
    for (char *word = count > 0 ? strtok_r(text, " \n", &rest) : NULL; word;
         word = strtok_r(NULL, " \n", &rest)) {
        size_t length = strlen(word);
        if (strspn(word, "0123456789.") == length && strchr(word, '.') && length < VERSION_SIZE) {
            memcpy(version, word, length + 1);
            return true;
        }
    }
    return false;
}

/* The entries that have a digit after the prefix. */
static uint32_t count_numbered(const char *path, const char *prefix)
{
    DIR *folder = opendir(path);
    if (!folder)
        return 0;
    uint32_t count = 0;
    size_t length = strlen(prefix);
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += strncmp(entry->d_name, prefix, length) == 0 &&
                 isdigit((unsigned char)entry->d_name[length]);
    closedir(folder);
    return count;
}

void machine_describe(void)
{
    static const char *const sources[] = {"/proc/driver/nvidia/version",
                                          "/sys/module/nvidia/version"};
    static PER_PROCESS uint64_t described;
    static PER_PROCESS unsigned looks;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    uint64_t key = hash_text(hash_text(visible != NULL, visible), preload->driver_path) | 1;
    if (__atomic_exchange_n(&described, key, __ATOMIC_SEQ_CST) == key || ADD(looks, 1) > LOOKS_MAX)
        return;

    char module[VERSION_SIZE] = "", *file = realpath(preload->driver_path, NULL);
    const char *source = NULL;
    for (size_t i = 0; i < COUNT_OF(sources) && !source; i++)
        source = read_version(sources[i], module) ? sources[i] : NULL;
    EMIT(machine, .driver_path = preload->driver_path, .driver_file = file,
         .driver_version = process_driver_version(), .module = module, .module_source = source,
         .gpus = count_numbered("/proc/driver/nvidia/gpus", ""),
         .gpu_files = count_numbered("/dev", "nvidia"), .has_visible = visible != NULL,
         .visible = visible);
    free(file);
}
