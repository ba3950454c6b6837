/* Text for the names of tests, and reading it from memory and files. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "preload/recorder/test_runners/runners.h"

#define FILE_SIZE_MAX ((size_t)64 << 20)

void text_append(char *to, size_t size, const char *text, size_t length)
{
    size_t used = strlen(to);
    if (length > size - 1 - used) {
        length = size - 1 - used;
        while (length && (text[length] & 0xc0) == 0x80)
            length--;
    }
    memcpy(to + used, text, length);
    to[used + length] = 0;
}

void test_append(struct test *test, const char *text)
{
    text_append(test->name, sizeof test->name, text, strlen(text));
}

bool test_append_from(struct test *test, uint64_t address, uint64_t length)
{
    char text[TEST_NAME_SIZE + 1] = "";
    length = length < TEST_NAME_SIZE ? length : TEST_NAME_SIZE;
    if (safe_read(address, text, length) != length)
        return false;
    test_append(test, text);
    return true;
}

bool safe_read_text(uint64_t address, char *text, size_t size)
{
    size_t count = safe_read(address, text, size - 1);
    text[count] = 0;
    return count > 0;
}

char *read_whole_file(const char *path, size_t *size)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return NULL;
    char *text = NULL;
    size_t used = 0, room = 0;
    ssize_t count = -1;
    do {
        if (used == room) {
            room = room ? 2 * room : 4096;
            char *larger = room <= FILE_SIZE_MAX ? realloc(text, room + 1) : NULL;
            if (!larger) {
                count = -1;
                break;
            }
            text = larger;
        }
        count = read(file, text + used, room - used);
        used += count > 0 ? (size_t)count : 0;
    } while (count > 0 || (count < 0 && errno == EINTR));
    close(file);
    if (count < 0) {
        free(text);
        return NULL;
    }
    text[used] = 0;
    *size = used;
    return text;
}

const char *variable_in(const char *list, size_t size, const char *name)
{
    size_t length = strlen(name);
    for (const char *entry = list; entry && entry < list + size; entry += strlen(entry) + 1)
        if (strncmp(entry, name, length) == 0 && entry[length] == '=')
            return entry + length + 1;
    return NULL;
}
