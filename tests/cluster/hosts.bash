# Hosts made of namespaces, with no way to this machine's own network. They share its disk.

ENTER=$BATS_TEST_DIRNAME/enter
export HOSTS=$BATS_FILE_TMPDIR/hosts

on() {
    timeout 120 "$ENTER" "$@"
}

# start_host NAME [OPTION OF UNSHARE...]
start_host() {
    ((EUID == 0)) || skip "needs root"
    unshare --net --time true 2>/dev/null || skip "cannot create network and time namespaces here"
    mkdir -p "$HOSTS"
    printf '%s\n' '127.0.0.1 localhost login' '10.9.0.1 head' '10.9.0.2 node2' '10.9.0.3 node3' \
        >"$HOSTS/names"
    # shellcheck disable=SC2016
    unshare --net --uts --ipc --mount --fork --kill-child "${@:2}" bash -ec '
        hostname "$1"; ip link set lo up
        mount --bind "$HOSTS/names" /etc/hosts; mount -t tmpfs none /dev/shm
        touch "$HOSTS/$1.up"; for _ in {1..900}; do sleep 1; done' - "$1" &>"$HOSTS/$1.log" 3>&- &
    eventually test -e "$HOSTS/$1.up"
    tr -d ' ' <"/proc/$!/task/$!/children" >"$HOSTS/$1.pid"
}

# A host that has its own process ids takes all its processes with it.
stop_hosts() {
    local file
    for file in "$HOSTS"/*.pid; do
        [[ ! -s $file ]] || kill -KILL "$(<"$file")"
    done
}

# `head` has the switch. Each node was booted at another time, and node2's date is an hour ahead.
start_network() {
    local number
    start_host head
    on head sh -ec 'ip link add name switch type bridge
        ip address add 10.9.0.1/24 dev switch; ip link set switch up'
    for number in 2 3; do
        start_host "node$number" --pid --mount-proc --time --monotonic $((number * 100000))
        on head ip link add name "node$number" up master switch type veth \
            peer name eth0 netns "$(<"$HOSTS/node$number.pid")"
        on "node$number" sh -ec "ip address add 10.9.0.$number/24 dev eth0; ip link set eth0 up"
    done
    echo 1h >"$HOSTS/node2.ahead"
}

# Packets vanish, and neither end is told.
cut_link() {
    on head ip link set "$1" nomaster
}

mend_link() {
    on head ip link set "$1" master switch
}
