/* At a fault, saves the device code of the suspect kernels. See format/saved_code.h. */
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "format/saved_code.h"
#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/resources/image_bytes.h"
#include "preload/recorder/resources/resources.h"

#define BLOCK (64 << 10)
#define LIBRARIES_MAX 16

struct suspect {
    const struct kernel *kernel;
    unsigned arch;
    bool is_written;
};

static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct suspect suspects[SAVED_KERNELS_MAX];
    size_t count, saved_count; /* the first `saved_count` are of earlier faults */
    uint64_t file_size;
} wanted;

struct writer {
    int file;
    uint64_t limit;
    char *block;
    unsigned libraries;
    /* For the image being written. */
    const struct image_source *source;
    unsigned arch, best_rank;
    bool forces_jit;
};

void image_code_want(uint32_t kernel_id, int device)
{
    const struct kernel *kernel = kernel_by_id(kernel_id);
    if (!kernel || !kernel->image)
        return;
    pthread_mutex_lock(&wanted.lock);
    size_t i = 0;
    while (i < wanted.count && wanted.suspects[i].kernel != kernel)
        i++;
    if (i == wanted.count && i < SAVED_KERNELS_MAX)
        wanted.suspects[wanted.count++] = (struct suspect){kernel, gpu_arch_of(device), false};
    pthread_mutex_unlock(&wanted.lock);
}

/* The header goes last, so that the next record overwrites one that could not be finished. */
static void write_record(struct writer *writer, struct saved_record record,
                         const struct image_source *source, uint64_t start)
{
    uint64_t at = wanted.file_size + sizeof record;
    if (at > writer->limit || record.size > writer->limit - at)
        return;
    for (uint64_t done = 0, count; done < record.size; done += count) {
        count = record.size - done < BLOCK ? record.size - done : BLOCK;
        if (source->read(source, start + done, writer->block, count) != count ||
            pwrite(writer->file, writer->block, count, (off_t)(at + done)) != (ssize_t)count)
            return;
    }
    if (pwrite(writer->file, &record, sizeof record, (off_t)wanted.file_size) == sizeof record)
        wanted.file_size = at + record.size;
}

static void write_text(struct writer *writer, enum saved_kind kind, uint32_t id, const char *text)
{
    write_record(writer, (struct saved_record){.kind = kind, .kernel = id, .size = strlen(text)},
                 &image_in_memory, (uint64_t)text);
}

/* The driver takes a cubin before PTX, and then the nearest target. 0 if it cannot take this. */
static unsigned rank(const struct writer *writer, const struct image_entry *entry)
{
    const struct code *code = &entry->code;
    bool is_cubin = code->kind == CODE_CUBIN;
    if (!entry->known || code->kind == CODE_LTO || !code_fits(code, writer->arch) ||
        (is_cubin && writer->forces_jit))
        return 0;
    unsigned nearness = code->suffix == 'a' ? 2 : code->suffix == 'f';
    return (unsigned)is_cubin << 24 | code->arch << 2 | nearness;
}

static bool rank_entry(const struct image_entry *entry, void *data)
{
    struct writer *writer = data;
    if (rank(writer, entry) > writer->best_rank)
        writer->best_rank = rank(writer, entry);
    return true;
}

static bool write_entry(const struct image_entry *entry, void *data)
{
    struct writer *writer = data;
    struct saved_record record = {.kind = SAVED_CODE,
                                  .compression = entry->compression,
                                  .size = entry->compression ? entry->packed_size : entry->size,
                                  .unpacked_size = entry->unpacked_size,
                                  .part_offset = entry->part_offset,
                                  .part_size = entry->part_size};
    if (writer->best_rank && rank(writer, entry) == writer->best_rank)
        write_record(writer, record, writer->source, entry->offset);
    return true;
}

static void write_image(const struct image_bytes *bytes, void *data)
{
    struct writer *writer = data;
    struct image_walk walk = {
        .source = bytes->source, .limit = UINT64_MAX, .visit = rank_entry, .context = writer};
    writer->source = bytes->source;
    writer->best_rank = 0;
    write_text(writer, SAVED_IMAGE, 0, bytes->path);
    if (image_walk_fatbin(&walk, bytes->start)) {
        walk.visit = write_entry;
        image_walk_fatbin(&walk, bytes->start);
    } else {
        write_record(writer, (struct saved_record){.kind = SAVED_CODE, .size = bytes->size},
                     bytes->source, bytes->start);
    }
    for (struct suspect *each = wanted.suspects; each < wanted.suspects + wanted.count; each++) {
        if (each->is_written || each->kernel->image != bytes->image || each->arch != writer->arch)
            continue;
        write_text(writer, SAVED_KERNEL, each->kernel->id, each->kernel->name);
        each->is_written = true;
    }
}

static int write_library(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    static const char *const names[] = {"libtriton.", "libcudart.", "libnvrtc.", "libtorch_cuda."};
    struct writer *writer = data;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strncmp(basename(info->dlpi_name), names[i], strlen(names[i])) == 0 &&
            writer->libraries++ < LIBRARIES_MAX)
            write_text(writer, SAVED_LIBRARY, 0, info->dlpi_name);
    return 0;
}

static void write_surroundings(struct writer *writer)
{
    static const char *const names[] = {SAVED_VARIABLES};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        char *text;
        if (value && asprintf(&text, "%s=%s", names[i], value) >= 0) {
            write_text(writer, SAVED_VARIABLE, 0, text);
            free(text);
        }
    }
    char *folder = getcwd(NULL, 0);
    if (folder)
        write_text(writer, SAVED_FOLDER, 0, folder);
    free(folder);
    dl_iterate_phdr(write_library, writer);
}

/* The folder is in shared memory, which other processes need. Passing `ulimit -f` is fatal. */
static uint64_t size_limit(int file)
{
    struct statvfs disk = {0};
    struct rlimit files = {0};
    fstatvfs(file, &disk);
    getrlimit(RLIMIT_FSIZE, &files);
    uint64_t limit = wanted.file_size + disk.f_bavail * disk.f_frsize / 4;
    limit = limit < files.rlim_cur ? limit : files.rlim_cur;
    return limit < SAVED_BYTES_MAX ? limit : SAVED_BYTES_MAX;
}

static void write_suspects(struct writer *writer)
{
    const char *jit = getenv("CUDA_FORCE_PTX_JIT");
    writer->forces_jit = jit && strcmp(jit, "1") == 0;
    writer->limit = size_limit(writer->file);
    if (!wanted.file_size)
        write_surroundings(writer);
    for (size_t i = wanted.saved_count; i < wanted.count; i++) {
        writer->arch = wanted.suspects[i].arch;
        if (!wanted.suspects[i].is_written)
            image_bytes_visit(wanted.suspects[i].kernel->image, write_image, writer);
        wanted.suspects[i].is_written = true;
    }
}

static void write_file(void)
{
    struct writer writer = {.block = malloc(BLOCK)};
    if (!writer.block)
        return;
    snprintf(writer.block, BLOCK, "%s/../%016" PRIx64 SAVED_CODE_SUFFIX, preload->settings.pages,
             page->header.process);
    writer.file = open(writer.block, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (writer.file >= 0) {
        write_suspects(&writer);
        close(writer.file);
    }
    free(writer.block);
}

void image_code_save(bool is_fault)
{
    pthread_mutex_lock(&wanted.lock);
    if (is_fault && wanted.count > wanted.saved_count) {
        write_file();
        wanted.saved_count = wanted.count;
    }
    wanted.count = wanted.saved_count;
    pthread_mutex_unlock(&wanted.lock);
}
