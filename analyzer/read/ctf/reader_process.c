#include "analyzer/read/ctf/reader_process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyzer/read/ctf/babeltrace.h"
#include "analyzer/read/ctf/reader_limits.h"
#include "analyzer/read/ctf/staging_folder.h"
#include "common/helper_process.h"
#include "common/input_limits.h"

enum { BUFFER_SIZE = 1 << 16, SOCKET_SIZE = 1 << 20, SMALL_TRACE = 2 << 20 };

enum frame_kind {
    FRAME_PROBLEM, /* a text */
    FRAME_STREAMS, /* an int */
    FRAME_EVENT,   /* a struct event, and then its strings and sequences */
    FRAME_END,     /* the reason, or no text */
};

struct frame_header {
    uint32_t kind, size;
};

/* Strings and sequences all begin with their pointer. False for other fields. */
static bool block_size(const struct event *event, const struct event_field *field, size_t *size)
{
    const void *value = (const char *)event + field->offset;
    if (field->type == FIELD_BYTES)
        *size = ((const struct bytes *)value)->count;
    else if (field->type == FIELD_WORDS)
        *size = ((const struct words *)value)->count * sizeof(uint64_t);
    else if (field->type == FIELD_STR)
        *size = strlen(*(const char *const *)value) + 1;
    else
        return false;
    return true;
}

static size_t padded(size_t size)
{
    return (size + 7) & ~(size_t)7;
}

/* ---- The child ---- */

struct child {
    FILE *out;
    GByteArray *frame;
    GByteArray *held;   /* the frames of events that may have to be taken back; or NULL */
    GHashTable *unseen; /* the names of the events that no trace has had so far */
    unsigned served;
    uint64_t events, events_max;
    bool expects_crash; /* which would lose what is buffered */
};

static const char *own_folder;

/* The only way out, since the parent may have been killed. Safe in a signal handler. */
static _Noreturn void leave(int status)
{
    staging_folder_remove(own_folder);
    _exit(status);
}

static void send_frame(struct child *child, enum frame_kind kind, const void *data, size_t size)
{
    struct frame_header header = {kind, (uint32_t)size};
    if (kind == FRAME_EVENT && child->held) {
        g_byte_array_append(child->held, (const void *)&header, sizeof header);
        g_byte_array_append(child->held, data, header.size);
        return;
    }
    fwrite(&header, sizeof header, 1, child->out);
    fwrite(data, 1, size, child->out);
    if (kind != FRAME_EVENT || child->expects_crash)
        fflush(child->out);
    if (ferror(child->out))
        leave(EXIT_SUCCESS);
}

static _Noreturn void give_up(struct child *child, const char *reason)
{
    send_frame(child, FRAME_END, reason, strlen(reason));
    leave(EXIT_SUCCESS);
}

static void send_event(const struct event *event, void *data)
{
    struct child *child = data;
    if (++child->events > child->events_max)
        give_up(child, "it has more events than bytes");
    watchdog_feed();
    struct event_class class = event_class_of(event->type);
    if (!child->held && class.name)
        g_hash_table_remove(child->unseen, class.name);
    g_byte_array_append(g_byte_array_set_size(child->frame, 0), (const void *)event, sizeof *event);
    for (size_t i = 0, size; i < class.field_count; i++) {
        if (!block_size(event, &class.fields[i], &size))
            continue;
        size_t at = child->frame->len;
        if (at + size > EVENT_SIZE_MAX)
            give_up(child, "an event is over the limit of 16 MiB");
        const void *block;
        memcpy(&block, (const char *)event + class.fields[i].offset, sizeof block);
        g_byte_array_append(child->frame, block, (guint)size);
        g_byte_array_append(child->frame, (uint8_t[8]){0}, (guint)(padded(size) - size));
    }
    send_frame(child, FRAME_EVENT, child->frame->data, child->frame->len);
}

static void send_staging(struct child *child, const struct staging *staging)
{
    FOR_EACH (const char, problem, staging->problems)
        send_frame(child, FRAME_PROBLEM, problem, strlen(problem));
    send_frame(child, FRAME_STREAMS, &staging->streams, sizeof staging->streams);
}

static bool decode(struct child *child, const struct staging *staging, char **error)
{
    child->events = 0;
    child->events_max = staging->bytes;
    watchdog_feed();
    return !staging->bytes || ctf_read(staging->folders, send_event, child, error);
}

/*
 * Most of a small trace's time goes into the declarations of events that it does not have. A job's
 * ranks are alike, so each is first tried with only those that the earlier ones had.
 */
static bool serve_like_earlier(struct child *child, const struct staging *staging)
{
    if (staging->bytes > SMALL_TRACE || staging->problems->len)
        return false;
    send_staging(child, staging);
    g_autoptr(GByteArray) held = child->held = g_byte_array_new();
    g_autofree char *ignored = NULL;
    bool ok = decode(child, staging, &ignored);
    child->held = NULL;
    if (ok && held->len)
        fwrite(held->data, 1, held->len, child->out);
    return ok;
}

static bool serve_whole(struct child *child, const struct staging *staging)
{
    char *error = NULL;
    send_staging(child, staging);
    if (!decode(child, staging, &error))
        give_up(child, error);
    return true;
}

static bool serve_with(struct child *child, const struct selection *selection, GHashTable *left_out)
{
    struct staging staging;
    watchdog_feed();
    packet_filter_init(&staging, selection, own_folder, left_out);
    bool ok = left_out ? serve_like_earlier(child, &staging) : serve_whole(child, &staging);
    if (ok)
        send_frame(child, FRAME_END, "", 0);
    packet_filter_deinit(&staging);
    staging_folder_empty(own_folder);
    return ok;
}

static void serve(struct child *child, const struct selection *selection)
{
    child->expects_crash = selection->stream != ALL_STREAMS;
    if (!child->served++ || child->expects_crash || !serve_with(child, selection, child->unseen))
        serve_with(child, selection, NULL);
}

static GHashTable *all_event_names(void)
{
    GHashTable *names = g_hash_table_new(g_str_hash, g_str_equal);
    for (enum event_type type = 0; type < EVENT_TYPE_COUNT; type++)
        g_hash_table_add(names, (void *)event_class_of(type).name);
    return names;
}

/* All other signals stay blocked: the child ends when its parent does. */
static void leave_on_crash(void)
{
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < G_N_ELEMENTS(crashes); i++) {
        sigaction(crashes[i], &(struct sigaction){.sa_handler = leave}, NULL);
        sigaddset(&set, crashes[i]);
    }
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}

/* glibc has closefrom() only from 2.34. */
static void close_above(int last_kept)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        int descriptor = (int)strtol(entry->d_name, NULL, 10);
        if (descriptor > last_kept && descriptor != dirfd(folder))
            close(descriptor);
    }
    closedir(folder);
}

/* A copy of a pipe, a lock or another reader's socket would keep it open behind the parent. */
static int keep_only(int socket)
{
    enum { KEPT = STDERR_FILENO + 1 };
    if (socket != KEPT)
        dup2(socket, KEPT);
    close_above(KEPT);
    int nowhere = open("/dev/null", O_RDWR);
    for (int stream = 0; stream < KEPT && nowhere >= 0; stream++)
        dup2(nowhere, stream);
    return KEPT;
}

static _Noreturn void run_child(int socket, const char *folder)
{
    /* If it dies, it does so without a message or a core dump. */
    socket = keep_only(socket);
    prctl(PR_SET_DUMPABLE, 0);
    /* Babeltrace frees a whole tree for each trace, which the fast bins then merge again. */
    mallopt(M_MXFAST, 0);
    own_folder = folder;
    leave_on_crash();
    watchdog_start(leave);
    static char buffer[BUFFER_SIZE];
    struct child child = {fdopen(socket, "w"), .frame = g_byte_array_new(),
                          .unseen = all_event_names()};
    if (!child.out)
        leave(EXIT_SUCCESS);
    setvbuf(child.out, buffer, _IOFBF, sizeof buffer);
    struct selection selection;
    while (recv(socket, &selection, sizeof selection, MSG_WAITALL) == sizeof selection)
        serve(&child, &selection);
    leave(EXIT_SUCCESS);
}

/* ---- The parent ---- */

/* Gives the child's wait status. */
static int stop(struct reader *reader)
{
    int status = 0;
    if (reader->socket) {
        shutdown(fileno(reader->socket), SHUT_RDWR);
        fclose(reader->socket);
    }
    while (reader->pid > 0 && waitpid(reader->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    if (reader->folder)
        staging_folder_remove(reader->folder);
    g_clear_pointer(&reader->folder, g_free);
    reader->socket = NULL;
    reader->pid = 0;
    return status;
}

static bool fork_child(struct reader *reader, char **error)
{
    reader->folder = staging_folder_create(reader->selection.trace);
    if (!reader->folder) {
        *error =
            g_strdup_printf("cannot make a temporary folder in %s; set TMPDIR", g_get_tmp_dir());
        return false;
    }
    int socket;
    reader->pid = helper_fork(SOCK_STREAM, &socket, error);
    if (reader->pid == 0) {
        setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_SIZE}, sizeof(int));
        run_child(socket, reader->folder);
    }
    if (reader->pid < 0)
        stop(reader);
    else if (!(reader->socket = fdopen(socket, "r")))
        g_error("out of memory");
    return reader->pid > 0;
}

/* No signal may end us between making the folder and the child that removes it. */
static bool start(struct reader *reader, char **error)
{
    if (!ctf_load_plugins(error))
        return false;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = fork_child(reader, error);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

bool reader_ask(struct reader *reader, const struct selection *selection, char **error)
{
    reader->selection = *selection;
    if (!reader->pid && !start(reader, error))
        return false;
    /* If this fails, so does the receiving. */
    TEMP_FAILURE_RETRY(send(fileno(reader->socket), selection, sizeof *selection, MSG_NOSIGNAL));
    return true;
}

static bool receive(FILE *socket, void *to, size_t size)
{
    size_t count = 0;
    while ((count += fread((char *)to + count, 1, size - count, socket)) < size) {
        if (feof(socket) || errno != EINTR)
            return false;
        clearerr(socket);
    }
    return true;
}

static struct event *unpack_event(uint8_t *frame)
{
    struct event *event = (struct event *)frame;
    struct event_class class = event_class_of(event->type);
    uint8_t *block = frame + sizeof *event;
    for (size_t i = 0, size; i < class.field_count; i++) {
        enum field_type type = class.fields[i].type;
        if (type == FIELD_STR || type == FIELD_BYTES || type == FIELD_WORDS)
            memcpy(frame + class.fields[i].offset, &block, sizeof block);
        if (block_size(event, &class.fields[i], &size))
            block += padded(size);
    }
    return event;
}

void reader_receive(struct reader *reader, event_handler *handle, void *data,
                    struct reading *reading)
{
    *reading = (struct reading){.problems = g_ptr_array_new_with_free_func(g_free)};
    g_autoptr(GByteArray) frame = g_byte_array_sized_new(BUFFER_SIZE);
    struct frame_header header;
    while (receive(reader->socket, &header, sizeof header) && header.size <= 2 * EVENT_SIZE_MAX &&
           receive(reader->socket, g_byte_array_set_size(frame, header.size)->data, header.size)) {
        if (header.kind == FRAME_EVENT) {
            handle(unpack_event(frame->data), data);
        } else if (header.kind == FRAME_STREAMS) {
            memcpy(&reading->streams, frame->data, sizeof reading->streams);
        } else if (header.kind == FRAME_PROBLEM) {
            g_ptr_array_add(reading->problems, g_strndup((char *)frame->data, frame->len));
        } else if (frame->len) {
            reading->failure = g_strndup((char *)frame->data, frame->len);
            break;
        } else {
            return;
        }
    }
    int status = stop(reader);
    reading->stuck = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_STUCK;
    if (!reading->failure)
        reading->failure = g_strdup(reading->stuck ? "Babeltrace made no progress"
                                                   : "Babeltrace crashed or ran out of memory");
}

void reader_deinit(struct reader *reader)
{
    stop(reader);
}

void reading_deinit(struct reading *reading)
{
    g_ptr_array_unref(reading->problems);
    g_free(reading->failure);
}
