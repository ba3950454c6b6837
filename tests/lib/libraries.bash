# Tiny libraries under CUDA's names. Their version, 77, keeps them apart from the machine's own.
# shellcheck disable=SC2154  # bats sets $stderr

# make_library PATH SOURCE [FLAG...]: the soname is the file's name up to its major version.
make_library() {
    local path=$1 source=$2 soname
    shift 2
    soname=$(sed -E 's/(\.so\.[0-9]+).*/\1/' <<<"${path##*/}")
    mkdir -p "$(dirname "$path")"
    cc -shared -fPIC -o "$path" -Wl,-soname,"$soname" -x c - -x none "$@" <<<"$source"
    [[ ${path##*/} == "$soname" ]] || ln -s "${path##*/}" "$(dirname "$path")/$soname"
}

make_program() {
    local path=$1 source=$2
    shift 2
    cc -o "$path" -x c - -x none "$@" <<<"$source"
}

# Runs the command at the end of each help line of $1, in this shell.
follow_help() {
    local commands
    commands=$(sed -nE 's/^  help: .*: ((export|unset|mkdir|ln) .*)/\1/p' <<<"$1")
    [[ $commands ]]
    eval "$commands"
}

require_no_driver() {
    if /sbin/ldconfig -p | grep -q 'libcuda\.so\.1 '; then
        skip "needs a machine without the NVIDIA driver"
    fi
}
