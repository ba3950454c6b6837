#include "cli/lttng/shim/event_sizes.h"

#include "format/cpu/facts.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define METADATA_FILES "ust/uid/*/64-bit/metadata"

enum { TEXT_MAX = 1024 * 1024, EXTENDED_ID = 0xffff };

/*
 * Where the parts of an event's header are, from the end of the event before. The short form has a
 * 16-bit id and 32 bits of time. If that id is EXTENDED_ID, a 32-bit one and 64 bits follow it.
 */
struct header_places {
    size_t short_id, long_id, time, fields;
};

/* These two append the file's text, if it describes the trace with this UUID. */
static size_t read_packets(FILE *file, const uint8_t *uuid, char *text, size_t length)
{
    struct metadata_header header;
    while (fread(&header, sizeof header, 1, file) == 1 &&
           memcmp(header.uuid, uuid, sizeof header.uuid) == 0) {
        size_t size = header.content_size / 8 - sizeof header;
        if (size >= TEXT_MAX - length || fread(text + length, 1, size, file) != size)
            break;
        length += size;
        fseek(file, (header.packet_size - header.content_size) / 8, SEEK_CUR);
    }
    return length;
}

static size_t read_plain(FILE *file, const uint8_t *uuid, char *text, size_t length)
{
    char wanted[64] = "\tuuid = \"", *end = strchr(wanted, 0);
    for (int i = 0; i < 16; i++)
        end += sprintf(end, "%s%02x", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", uuid[i]);
    size_t size = fread(text + length, 1, TEXT_MAX - 1 - length, file);
    text[length + size] = 0;
    return strstr(text + length, wanted) ? length + size : length;
}

static size_t read_text(const char *path, const uint8_t *uuid, char *text, size_t length)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return length;
    bool is_plain = ungetc(getc(file), file) == METADATA_TEXT_START[0];
    length = (is_plain ? read_plain : read_packets)(file, uuid, text, length);
    text[length] = 0;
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

/* The first place from `at` on where LTTng would put a number of that size. */
static size_t aligned(const uint8_t *data, size_t at, size_t size)
{
    return CPU_LTTNG_ALIGNS_FIELDS && size ? at + -((uintptr_t)data + at) % size : at;
}

/* Every event of ours has a field of 64 bits, by which all its fields are aligned as one. */
static struct header_places header_places(const uint8_t *data, bool is_long)
{
    struct header_places at = {.short_id = aligned(data, 0, sizeof(uint16_t))};
    size_t time_size = is_long ? sizeof(uint64_t) : sizeof(uint32_t);
    at.long_id = aligned(data, at.short_id + sizeof(uint16_t), time_size);
    at.time = aligned(data, at.long_id + (is_long ? sizeof(uint32_t) : 0), time_size);
    at.fields = aligned(data, at.time + time_size, sizeof(uint64_t));
    return at;
}

static uint64_t number_at(const uint8_t *data, size_t size)
{
    uint64_t number = 0;
    memcpy(&number, data, size);
    return number;
}

static bool has_long_header(const uint8_t *data)
{
    return number_at(data + header_places(data, false).short_id, sizeof(uint16_t)) == EXTENDED_ID;
}

static size_t measure_header(const uint8_t *data, size_t room, uint32_t *id, uint64_t *time)
{
    if (room < header_places(data, false).fields)
        return 0;
    bool is_long = has_long_header(data);
    struct header_places at = header_places(data, is_long);
    if (room < at.fields)
        return 0;
    uint64_t before = *time;
    if (is_long) {
        *id = (uint32_t)number_at(data + at.long_id, sizeof(uint32_t));
        *time = number_at(data + at.time, sizeof(uint64_t));
    } else {
        *id = (uint32_t)number_at(data + at.short_id, sizeof(uint16_t));
        *time += (uint32_t)(number_at(data + at.time, sizeof(uint32_t)) - before);
    }
    return *time >= before ? at.fields : 0;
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
        if ((at = aligned(data, at, field.size)) > room)
            return 0;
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

/* Only the first header can need other padding in its new place. */
size_t events_move(uint8_t *to, const uint8_t *from, size_t size)
{
    if (!size)
        return 0;
    bool is_long = has_long_header(from);
    struct header_places old = header_places(from, is_long), new = header_places(to, is_long);
    memmove(to + new.short_id, from + old.short_id, sizeof(uint16_t));
    if (is_long)
        memmove(to + new.long_id, from + old.long_id, sizeof(uint32_t));
    memmove(to + new.time, from + old.time, is_long ? sizeof(uint64_t) : sizeof(uint32_t));
    memmove(to + new.fields, from + old.fields, size - old.fields);
    return new.fields + size - old.fields;
}
