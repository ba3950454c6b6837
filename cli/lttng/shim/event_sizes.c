#include "cli/lttng/shim/event_sizes.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define METADATA_FILES "ust/uid/*/64-bit/metadata"

enum { TEXT_MAX = 1024 * 1024, EXTENDED_ID = 0xffff };

struct __attribute__((packed)) short_event_header {
    uint16_t id;
    uint32_t time;
};

struct __attribute__((packed)) long_event_header {
    uint16_t marker;
    uint32_t id;
    uint64_t time;
};

/* Appends the file's text, if it describes the trace with this UUID. */
static size_t read_text(const char *path, const uint8_t *uuid, char *text, size_t length)
{
    FILE *file = fopen(path, "re");
    struct metadata_header header;
    while (file && fread(&header, sizeof header, 1, file) == 1 &&
           memcmp(header.uuid, uuid, sizeof header.uuid) == 0) {
        size_t size = header.content_size / 8 - sizeof header;
        if (size >= TEXT_MAX - length || fread(text + length, 1, size, file) != size)
            break;
        length += size;
        fseek(file, (header.packet_size - header.content_size) / 8, SEEK_CUR);
    }
    if (file)
        fclose(file);
    return length;
}

static bool number_after(const char *line, const char *start, unsigned long *number)
{
    if (strncmp(line, start, strlen(start)) != 0)
        return false;
    *number = strtoul(line + strlen(start), NULL, 10);
    return true;
}

/* LTTng writes one declaration on each line, and our events hold only these three kinds. */
static bool parse(struct layouts *layouts, char *text, uint32_t wanted_channel)
{
    bool any = false, in_event = false;
    unsigned long id = 0, channel = 0, bits;
    struct layout layout = {0};
    for (char *rest, *line = strtok_r(text, "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        if (strcmp(line, "event {") == 0) {
            in_event = true;
            layout = (struct layout){.known = true};
        } else if (!in_event || number_after(line, "\tid = ", &id) ||
                   number_after(line, "\tstream_id = ", &channel)) {
            continue;
        } else if (strcmp(line, "};") == 0) {
            in_event = false;
            if (channel == wanted_channel && id < LAYOUT_EVENTS) {
                layouts->events[id] = layout;
                any = true;
            }
        } else if (strncmp(line, "\t\t", 2) == 0 && layout.count < LAYOUT_FIELDS) {
            bool is_integer = number_after(line, "\t\tinteger { size = ", &bits);
            layout.fields[layout.count++] =
                (struct layout_field){is_integer ? bits / 8 : 0, strchr(line, '[') != NULL};
        }
    }
    return any;
}

bool layouts_read(struct layouts *layouts, const struct packet_header *packet)
{
    memset(layouts, 0, sizeof *layouts);
    glob_t paths;
    if (glob(METADATA_FILES, 0, NULL, &paths) != 0)
        return false;
    char *text = calloc(1, TEXT_MAX);
    size_t length = 0;
    for (size_t i = 0; text && i < paths.gl_pathc; i++)
        length = read_text(paths.gl_pathv[i], packet->uuid, text, length);
    bool any = length && parse(layouts, text, packet->channel);
    free(text);
    globfree(&paths);
    return any;
}

static size_t measure_header(const uint8_t *data, size_t room, uint32_t *id, uint64_t *time)
{
    struct short_event_header brief;
    struct long_event_header whole;
    if (room < sizeof whole)
        return 0;
    memcpy(&brief, data, sizeof brief);
    memcpy(&whole, data, sizeof whole);
    if (brief.id == EXTENDED_ID) {
        *id = whole.id;
        bool in_order = whole.time >= *time;
        *time = whole.time;
        return in_order ? sizeof whole : 0;
    }
    *id = brief.id;
    *time += (uint32_t)(brief.time - (uint32_t)*time);
    return sizeof brief;
}

size_t layouts_measure(const struct layouts *layouts, const uint8_t *data, size_t room,
                       uint64_t *time)
{
    uint32_t id, previous = 0;
    uint64_t when = *time;
    size_t at = measure_header(data, room, &id, &when);
    if (!at || id >= LAYOUT_EVENTS || !layouts->events[id].known)
        return 0;
    const struct layout *layout = &layouts->events[id];
    for (size_t i = 0; i < layout->count; i++) {
        struct layout_field field = layout->fields[i];
        size_t size = !field.size         ? strnlen((const char *)data + at, room - at) + 1
                      : field.is_sequence ? (size_t)field.size * previous
                                          : field.size;
        if (size > room - at)
            return 0;
        if (size == sizeof previous)
            memcpy(&previous, data + at, size);
        at += size;
    }
    *time = when;
    return at;
}
