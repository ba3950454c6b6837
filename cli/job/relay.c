#include "cli/job/relay.h"

#include "analyzer/analyzer.h"
#include "cli/job/relay_mirror.h"
#include "common/error.h"
#include "common/file_tree.h"
#include "common/helper_process.h"
#include "format/secrets.h"

#include <glib.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum {
    FIRST_PERIOD_MS = 250,
    PERIOD_MS = 2000,
    RETRY_MS = 10 * 1000,
    SUPERVISOR_POLL_MS = 50,
};

bool relay_init(struct relay *relay, const struct options *options, char **error)
{
    *relay = (struct relay){0};
    return !options->relay || relay_address_parse(options->relay, &relay->address, error);
}

void relay_deinit(struct relay *relay)
{
    helper_kill(relay->sender, relay->socket);
    relay->sender = 0;
}

/* A relay overwrites without asking, hence the random part. */
static char *remote_name(const struct relay *relay, const struct workspace *workspace)
{
    const struct job_folder *job = &workspace->job;
    g_autofree char *program = secrets_mask_string(g_strdup(workspace->options->command[0]));
    g_autofree char *own =
        job->is_rank ? g_strdup_printf("rank-%d-%08x", job->membership.rank, g_random_int())
                     : g_strdup_printf("cutrace-%.64s-%.64s-%08x", basename(program),
                                       g_get_host_name(), g_random_int());
    g_strcanon(own, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "+-_", '_');
    return g_build_filename(RELAY_ROOT, relay->address.path, job->is_rank ? job->name : "", own,
                            NULL);
}

static int update(struct mirror *mirror)
{
    return mirror_update(mirror) ? PERIOD_MS : RETRY_MS;
}

/* The supervisor records for a killed launcher to the end, and then removes the scratch folder. */
static void finish_abandoned(struct mirror *mirror, const struct workspace *workspace,
                             pid_t supervisor)
{
    for (int wait = PERIOD_MS; access(workspace->scratch, F_OK) == 0 && kill(supervisor, 0) == 0;) {
        poll(NULL, 0, SUPERVISOR_POLL_MS);
        wait = wait > 0 ? wait - SUPERVISOR_POLL_MS : update(mirror);
    }
    g_autofree char *ignored = NULL;
    trace_store_symbols(workspace->trace, &ignored);
    if (mirror_complete(mirror, NULL) && workspace->temporary)
        tree_remove(workspace->trace);
}

static _Noreturn void run_sender(int launcher, const struct relay *relay,
                                 const struct workspace *workspace, pid_t supervisor)
{
    char *name = remote_name(relay, workspace);
    struct mirror *mirror = mirror_create(&relay->address, workspace->trace, name);
    struct pollfd watched = {.fd = launcher, .events = POLLIN};
    for (int wait = FIRST_PERIOD_MS; poll(&watched, 1, wait) <= 0;)
        wait = update(mirror);

    char *error = NULL;
    if (helper_receive_status(launcher, WAIT_FOREVER, NULL) == HELPER_GONE) {
        finish_abandoned(mirror, workspace, supervisor);
    } else {
        mirror_complete(mirror, &error);
        if (!helper_send_status(launcher, error) && !error && workspace->temporary)
            tree_remove(workspace->trace);
    }
    mirror_destroy(mirror);
    _exit(EXIT_SUCCESS);
}

bool relay_start(struct relay *relay, const struct workspace *workspace, pid_t supervisor,
                 char **error)
{
    if (!workspace->options->relay)
        return true;
    relay->sender = helper_fork_detached("cutrace-sender", &relay->socket, error);
    if (relay->sender == 0)
        run_sender(relay->socket, relay, workspace, supervisor);
    return relay->sender > 0;
}

bool relay_finish(struct relay *relay, char **error)
{
    helper_send_status(relay->socket, NULL);
    enum helper_status status = helper_receive_status(relay->socket, WAIT_FOREVER, error);
    relay_deinit(relay);
    return status == HELPER_OK || FAIL(error, "the process that sends it was killed");
}
