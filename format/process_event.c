#include "format/process_event.h"

#include <string.h>

_Static_assert(PROCESS_EVENT_FIXED == 128, "traces hold this layout");

enum { ALIGNMENT = 8, SUMMED_FROM = offsetof(struct process_event, kind) };

#define TEXTS(event)                                                                               \
    {                                                                                              \
        &(event)->name, &(event)->path, &(event)->requester, &(event)->message, &(event)->cwd,     \
            &(event)->library_path, &(event)->preload, &(event)->search_path                       \
    }

/* FNV-1a, since the preload can link no library that has a checksum. */
#define CHECKSUM_START UINT32_C(0x811c9dc5)
static uint32_t add_to_checksum(uint32_t sum, const void *bytes, size_t from, size_t to)
{
    for (size_t i = from; i < to; i++)
        sum = (sum ^ ((const unsigned char *)bytes)[i]) * UINT32_C(0x01000193);
    return sum;
}

void process_event_pack(struct process_event *event, struct iovec parts[PROCESS_EVENT_PARTS])
{
    static const char zeros[ALIGNMENT];
    const char **texts[PROCESS_EVENT_TEXTS] = TEXTS(event);
    struct iovec *part = parts;
    *part++ = (struct iovec){event, PROCESS_EVENT_FIXED};
    size_t size = PROCESS_EVENT_FIXED;
    for (size_t i = 0; i < PROCESS_EVENT_TEXTS; i++) {
        const char *text = *texts[i] ? *texts[i] : "";
        size_t length = strnlen(text, PROCESS_EVENT_TEXT_MAX - 1);
        *part++ = (struct iovec){(void *)text, length};
        *part++ = (struct iovec){(void *)zeros, 1};
        size += length + 1;
    }
    *part = (struct iovec){(void *)zeros, -size % ALIGNMENT};
    event->size = (uint32_t)(size + part->iov_len);

    uint32_t sum = CHECKSUM_START;
    for (size_t i = 0; i < PROCESS_EVENT_PARTS; i++)
        sum = add_to_checksum(sum, parts[i].iov_base, i ? 0 : SUMMED_FROM, parts[i].iov_len);
    event->checksum = sum;
}

bool process_event_unpack(const char *bytes, size_t size, struct process_event *event)
{
    if (size < PROCESS_EVENT_FIXED)
        return false;
    memcpy(event, bytes, PROCESS_EVENT_FIXED);
    if (event->size < PROCESS_EVENT_FIXED || event->size > size || event->size % ALIGNMENT ||
        event->checksum != add_to_checksum(CHECKSUM_START, bytes, SUMMED_FROM, event->size))
        return false;
    event->process_name[PROCESS_NAME_SIZE - 1] = 0;
    event->time &= INT64_MAX; /* so that adding a delay cannot wrap around */

    const char **texts[PROCESS_EVENT_TEXTS] = TEXTS(event);
    const char *at = bytes + PROCESS_EVENT_FIXED, *end = bytes + event->size;
    for (size_t i = 0; i < PROCESS_EVENT_TEXTS; i++) {
        const char *stop = memchr(at, 0, (size_t)(end - at));
        if (!stop)
            return false;
        *texts[i] = at;
        at = stop + 1;
    }
    return true;
}
