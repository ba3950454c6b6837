# Shared by the tests of the launcher and of the bundle.
# shellcheck disable=SC2034  # the variables are for the tests
HELPERS=$ROOT/tests/programs/launcher

# Version managers put a script in front of Python, which would add processes and variables.
PYTHON=$(python3 -c 'import sys; print(sys.executable)')
ALLOCATE=("$PYTHON" "$HELPERS/allocate.py")

enter_empty_folder() {
    export TMPDIR=$BATS_TEST_TMPDIR/tmp
    mkdir "$TMPDIR" "$BATS_TEST_TMPDIR/work"
    cd "$BATS_TEST_TMPDIR/work" || return
}

allocations_in() {
    "$CUTRACE" log "$1" | grep -c cuMemAlloc
}

gaps_in() {
    "$CUTRACE" report --format json "$1" | jq -r '.gaps[]'
}

descendants() {
    local child
    for child in $(ps -o pid= --ppid "$1"); do
        echo "$child"
        descendants "$child"
    done
}

descendant_named() {
    ps -o pid=,comm= -p "$(descendants "$1" | paste -sd,)" | awk -v name="$2" '$2 == name { print $1 }'
}

state_of() {
    ps -o state= -p "$1"
}

has_state() {
    [[ $(state_of "$1") == "$2" ]]
}

all_ended() {
    local pid
    for pid; do
        [[ $(state_of "$pid") != [^Z] ]] || return 1
    done
}
