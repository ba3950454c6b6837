/* Work on a stream that is no launch: copies and fills. */
#include <string.h>

#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/gpu/repeated_copies.h"
#include "preload/recorder/graphs/graphs.h"
#include "preload/recorder/resources/resources.h"

static unsigned element_size(const char *name)
{
    return strstr(name, "D32") ? 4 : strstr(name, "D16") ? 2 : 1;
}

void copy_begin(struct record *record)
{
    const struct api *api = record->api;
    bool fills = strncmp(api->name, "cuMemset", 8) == 0;
    if (api->destination != API_NO_ARG && api->size != API_NO_ARG &&
        (fills || api->source != API_NO_ARG)) {
        record->op.copy.destination = record->args[api->destination];
        record->op.copy.source = fills ? 0 : record->args[api->source];
        record->op.copy.size = record->args[api->size] * (fills ? element_size(api->name) : 1);
        if (!record->op.copy.size)
            return;
    }
    /* Other copies without "Async" in their names may still return early. */
    record->completes = api->stream == API_NO_ARG && strstr(api->name, "DtoH");
    op_begin(record, record_stream_handle(record), OP_COPY);
}

void copy_end(struct record *record)
{
    op_end(record);
    site_captured(record);
    repeated_copies_note(record);
    if (record->result == CUDA_SUCCESS && flags_possible())
        flag_copied(record->op.copy.destination, record->op.copy.source, record->op.copy.size);
}
