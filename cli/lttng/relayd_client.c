#include "cli/lttng/relayd_client.h"

#include "common/error.h"

#include <errno.h>
#include <glib.h>
#include <lttng/lttng-error.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CONTROL_PORT = 5342, DATA_PORT = 5343, PROTOCOL_MAJOR = 2, PROTOCOL_MINOR = 4 };
enum { CONNECT_TIMEOUT_S = 3, ANSWER_TIMEOUT_S = 10, PENDING_POLL_MS = 2 };

enum command {
    COMMAND_ADD_STREAM = 1,
    COMMAND_CREATE_SESSION = 2,
    COMMAND_VERSION = 5,
    COMMAND_CLOSE_STREAM = 7,
    COMMAND_DATA_PENDING = 8,
};

/* Numbers are big-endian. */
struct __attribute__((packed)) command_header {
    uint64_t circuit, size;
    uint32_t command, version;
};

struct __attribute__((packed)) data_header {
    uint64_t circuit, stream, sequence;
    uint32_t size, zeros;
};

struct __attribute__((packed)) new_session {
    char name[255], host[64];
    uint32_t live_period, is_snapshot;
};

struct __attribute__((packed)) new_stream {
    char name[264], folder[4096];
    uint64_t file_size, file_count;
};

struct __attribute__((packed)) created {
    uint64_t handle;
    uint32_t result;
};

static bool take_port(const GMatchInfo *match, int group, unsigned *port)
{
    g_autofree char *text = g_match_info_fetch(match, group);
    guint64 number = *port;
    bool ok = !text || !*text || g_ascii_string_to_unsigned(text, 10, 1, 65535, &number, NULL);
    *port = (unsigned)number;
    return ok;
}

bool relay_address_parse(const char *url, struct relay_address *address, char **error)
{
    g_autoptr(GRegex) form = g_regex_new("^net6?://(?|([\\w.-]{1,255})|\\[([\\w:.%]{1,255})\\])"
                                         "(?::(\\d+)(?::(\\d+))?)?(?:/([\\w./-]{0,255}))?$",
                                         G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    *address = (struct relay_address){.control_port = CONTROL_PORT, .data_port = DATA_PORT};
    if (!g_regex_match(form, url, 0, &match) || !take_port(match, 2, &address->control_port) ||
        !take_port(match, 3, &address->data_port) || strstr(url, ".."))
        return FAIL(error, "--relay takes net://HOST[:CONTROL_PORT[:DATA_PORT]][/FOLDER], not %s",
                    url);
    g_autofree char *host = g_match_info_fetch(match, 1), *path = g_match_info_fetch(match, 4);
    g_strlcpy(address->host, host, sizeof address->host);
    g_strlcpy(address->path, path ? path + strspn(path, "/") : "", sizeof address->path);
    return true;
}

static void limit_waits(int fd, int seconds)
{
    const struct timeval limit = {.tv_sec = seconds};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
}

static int connect_to(const char *host, unsigned port, char **error)
{
    g_autofree char *service = g_strdup_printf("%u", port);
    struct addrinfo *choices;
    int code = getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &choices);
    if (code != 0) {
        error_set(error, "cannot find %s: %s", host, gai_strerror(code));
        return -1;
    }
    int fd = -1, cause = 0;
    for (const struct addrinfo *choice = choices; choice && fd < 0; choice = choice->ai_next) {
        fd = socket(choice->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        limit_waits(fd, CONNECT_TIMEOUT_S);
        if (fd >= 0 && connect(fd, choice->ai_addr, choice->ai_addrlen) == 0)
            break;
        cause = errno == EINPROGRESS ? ETIMEDOUT : errno;
        if (fd >= 0)
            close(fd);
        fd = -1;
    }
    freeaddrinfo(choices);
    if (fd < 0) {
        error_set(error, "cannot connect to port %u: %s", port, g_strerror(cause));
        return -1;
    }
    limit_waits(fd, ANSWER_TIMEOUT_S);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    /* Or what a failed link still holds would arrive later, and overwrite the next one's files. */
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    return fd;
}

static bool fail_lost(char **error)
{
    return FAIL(error, "it closed the connection; it has stopped, or cannot write to its disk");
}

static bool fail_transfer(ssize_t result, char **error)
{
    if (result < 0 && errno == EAGAIN)
        return FAIL(error, "it did not answer for %d s", ANSWER_TIMEOUT_S);
    return fail_lost(error);
}

static bool transmit(int fd, const void *bytes, size_t size, int flags, char **error)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = send(fd, (const char *)bytes + done, size - done, flags | MSG_NOSIGNAL);
        if (count <= 0 && errno != EINTR)
            return fail_transfer(count, error);
        done += MAX(count, 0);
    }
    return true;
}

static bool ask(const struct relay_link *link, enum command command, const void *request,
                size_t size, void *answer, size_t answer_size, char **error)
{
    struct command_header header = {.size = htobe64(size), .command = htobe32(command)};
    if (!transmit(link->control, &header, sizeof header, MSG_MORE, error) ||
        !transmit(link->control, request, size, 0, error))
        return false;
    for (size_t done = 0; done < answer_size;) {
        ssize_t count = recv(link->control, (char *)answer + done, answer_size - done, 0);
        if (count == 0 || (count < 0 && errno != EINTR))
            return fail_transfer(count, error);
        done += MAX(count, 0);
    }
    return true;
}

bool relay_link_init(struct relay_link *link, const struct relay_address *address, bool in_haste,
                     char **error)
{
    *link = (struct relay_link){connect_to(address->host, address->control_port, error), -1};
    const uint32_t ours[] = {htobe32(PROTOCOL_MAJOR), htobe32(PROTOCOL_MINOR)};
    uint32_t theirs[2] = {0};
    if (link->control < 0)
        return false;
    limit_waits(link->control, in_haste ? CONNECT_TIMEOUT_S : ANSWER_TIMEOUT_S);
    if (!ask(link, COMMAND_VERSION, ours, sizeof ours, theirs, sizeof theirs, error))
        return false;
    limit_waits(link->control, ANSWER_TIMEOUT_S);
    if (be32toh(theirs[0]) != PROTOCOL_MAJOR || be32toh(theirs[1]) < PROTOCOL_MINOR)
        return FAIL(error, "port %u is not the control port of an lttng-relayd 2",
                    address->control_port);
    /* A snapshot's streams need no index. */
    const struct new_session request = {RELAY_ROOT, RELAY_ROOT, .is_snapshot = htobe32(1)};
    struct created session = {0};
    if (!ask(link, COMMAND_CREATE_SESSION, &request, sizeof request, &session, sizeof session,
             error))
        return false;
    if (be32toh(session.result) != LTTNG_OK)
        return FAIL(error, "it refused a session; check that it can write to its folder");
    link->data = connect_to(address->host, address->data_port, error);
    return link->data >= 0;
}

void relay_link_deinit(struct relay_link *link)
{
    if (link->control >= 0)
        close(link->control);
    if (link->data >= 0)
        close(link->data);
    *link = (struct relay_link){-1, -1};
}

bool relay_stream_open(const struct relay_link *link, const char *path, struct relay_stream *stream,
                       char **error)
{
    g_autofree char *folder = g_path_get_dirname(path);
    struct new_stream request = {0};
    g_strlcpy(request.name, basename(path), sizeof request.name);
    g_strlcpy(request.folder, folder, sizeof request.folder);
    struct created answer = {0};
    if (!ask(link, COMMAND_ADD_STREAM, &request, sizeof request, &answer, sizeof answer, error))
        return false;
    *stream = (struct relay_stream){.handle = be64toh(answer.handle)};
    return be32toh(answer.result) == LTTNG_OK || FAIL(error, "it cannot create %s", path);
}

bool relay_stream_write(const struct relay_link *link, struct relay_stream *stream,
                        const char *bytes, size_t size, char **error)
{
    size_t filled = size;
    while (filled > 1 && !bytes[filled - 1])
        filled--;
    struct data_header header = {.stream = htobe64(stream->handle),
                                 .sequence = htobe64(stream->packets++),
                                 .size = htobe32(filled),
                                 .zeros = htobe32(size - filled)};
    return transmit(link->data, &header, sizeof header, MSG_MORE, error) &&
           transmit(link->data, bytes, filled, 0, error);
}

bool relay_stream_close(const struct relay_link *link, const struct relay_stream *stream,
                        char **error)
{
    const uint64_t last[] = {htobe64(stream->handle), htobe64(stream->packets - 1)};
    gint64 deadline = g_get_monotonic_time() + (gint64)ANSWER_TIMEOUT_S * G_USEC_PER_SEC;
    uint32_t answer = 0;
    while (stream->packets) {
        if (!ask(link, COMMAND_DATA_PENDING, last, sizeof last, &answer, sizeof answer, error))
            return false;
        if (!answer)
            break;
        /* Nothing ever comes back on this connection but its end. */
        if (be32toh(answer) != 1 ||
            poll(&(struct pollfd){.fd = link->data, .events = POLLIN}, 1, PENDING_POLL_MS) > 0)
            return fail_lost(error);
        if (g_get_monotonic_time() > deadline)
            return FAIL(error, "it wrote nothing for %d s; check the data port", ANSWER_TIMEOUT_S);
    }
    return ask(link, COMMAND_CLOSE_STREAM, last, sizeof last, &answer, sizeof answer, error) &&
           (be32toh(answer) == LTTNG_OK || fail_lost(error));
}
