# Ranks and relays for the end-to-end tests.
# shellcheck disable=SC2154  # bats sets $output

mpi() {
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_oob_tcp_if_include=lo \
        OMPI_MCA_rmaps_base_oversubscribe=1 timeout 120 "$@" </dev/null
}

# as_task RANK SIZE COMMAND...: with the variables that srun gives a task.
as_task() {
    SLURM_JOB_ID=${JOB:-4711} SLURM_STEP_ID=${STEP:-0} SLURM_PROCID=$1 SLURM_STEP_NUM_TASKS=$2 \
        SLURM_STEP_NUM_NODES=$2 timeout 120 "${@:3}"
}

# as_worker RANK SIZE LOCAL_SIZE COMMAND...: with those that torchrun gives a worker.
as_worker() {
    TORCHELASTIC_RUN_ID=none TORCHELASTIC_RESTART_COUNT=${RESTARTS:-0} RANK=$1 WORLD_SIZE=$2 \
        TORCHELASTIC_ERROR_FILE=/tmp/${AGENT:-agent}/attempt_${RESTARTS:-0}/$1/error.json \
        LOCAL_WORLD_SIZE=$3 timeout 120 "${@:4}"
}

# Leaves the JSON report in report.json, and the text and status in $output and $status.
merge() {
    "$CUTRACE" report --format json "$@" >report.json || true
    run "$CUTRACE" report "$@"
    printf '%s\n' "$output"
}

count_in() {
    grep -cF -- "$1" <<<"$2" || true
}

is_listening() {
    grep -q "0100007F:$(printf %04X "$1") 00000000:0000 0A" /proc/net/tcp
}

# Sets $relay_url to two ports on which nothing listens.
choose_relay_ports() {
    read -r control_port data_port live_port <<<"$(python3 -c '
import socket
sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
print(*(each.getsockname()[1] for each in sockets))')"
    # shellcheck disable=SC2034  # for the tests
    relay_url=net://127.0.0.1:$control_port:$data_port
}

# Its output goes to ./relay.
start_relay() {
    [[ -n ${control_port:-} ]] || choose_relay_ports
    mkdir -p relay
    LTTNG_HOME=$PWD LTTNG_RELAYD_HEALTH=$PWD/health lttng-relayd --output "$PWD/relay" \
        --control-port "tcp://127.0.0.1:$control_port" --data-port "tcp://127.0.0.1:$data_port" \
        --live-port "tcp://127.0.0.1:$live_port" >>relay.log 2>&1 3>&- &
    relay_pid=$!
    eventually is_listening "$control_port"
    eventually is_listening "$data_port"
}

stop_relay() {
    [[ -n ${relay_pid:-} ]] || return 0
    kill -KILL "$relay_pid"
    wait "$relay_pid" 2>/dev/null || true
    relay_pid=
}

# The process and its descendants.
process_tree() {
    local child children
    echo "$1"
    children=$(cat /proc/"$1"/task/*/children 2>/dev/null) || true
    for child in $children; do
        process_tree "$child"
    done
}
