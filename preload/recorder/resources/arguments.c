#include <string.h>

#include "preload/recorder/map.h"
#include "preload/recorder/resources/resources.h"

static void pack_array(const struct kernel *kernel, void *const *params, uint8_t *to,
                       uint32_t limit)
{
    for (uint32_t i = 0; i < kernel->param_count; i++) {
        uint32_t offset = (uint32_t)(kernel->layout[i] >> 32), size = (uint32_t)kernel->layout[i];
        if (offset >= limit)
            return;
        if (params[i])
            memcpy(to + offset, params[i], size < limit - offset ? size : limit - offset);
    }
}

static void pack_buffer(void *const *extra, uint8_t *to, uint32_t limit)
{
    const void *buffer = NULL;
    size_t size = 0;
    for (; extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER || extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE;
         extra += 2) {
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = extra[1];
        else if (extra[1])
            size = *(const size_t *)extra[1];
    }
    if (buffer)
        memcpy(to, buffer, size < limit ? size : limit);
}

HOT void arguments_pack(const struct kernel *kernel, const struct launch *launch, uint8_t *to,
                        uint32_t limit)
{
    memset(to, 0, limit);
    if (launch->params)
        pack_array(kernel, launch->params, to, limit);
    else if (launch->extra)
        pack_buffer(launch->extra, to, limit);
}

/* The driver may have refused a launch before it followed these pointers. */
static uint64_t safe_read_param(const struct record *record, uint32_t i)
{
    uint64_t pointer = 0, word = 0;
    if (safe_read((uint64_t)&record->launch.params[i], &pointer, sizeof pointer) == sizeof pointer)
        safe_read(pointer, &word, sizeof word);
    return word;
}

/* Only parameters of a pointer's size count, since the padding in a struct is never the same. */
uint64_t arguments_hash_addresses(const struct record *record)
{
    const struct kernel *kernel = record->kernel;
    if (!kernel || !record->op.args_size || (!record->op_args && !record->launch.params))
        return 0;
    uint64_t hash = 0;
    for (uint32_t i = 0; i < kernel->param_count; i++) {
        uint64_t word, offset = kernel->layout[i] >> 32;
        if ((uint32_t)kernel->layout[i] != sizeof word || offset + sizeof word > kernel->args_size)
            continue;
        if (record->op_args)
            memcpy(&word, record->op_args + offset, sizeof word);
        else
            word = safe_read_param(record, i);
        if (may_be_address(word) && word > UINT32_MAX)
            hash += hash_mix(1, word);
    }
    return hash;
}
