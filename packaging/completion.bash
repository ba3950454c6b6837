# Bash completion for cutrace. The options come from the command's own help, so they cannot drift.

_cutrace_words() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -W "$1" -- "$current")
}

# -f for files, -d for folders.
_cutrace_paths() {
    compopt -o filenames 2>/dev/null
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$1" -- "$current")
}

# The word that stands for an option's value in the help. Empty if it takes none.
_cutrace_placeholder() {
    local line pattern="^  (-[a-z], )?$1(, --[a-z-]+)? ([^ ]+)"
    [[ $1 =~ ^--?[a-z][a-z-]*$ ]] || return 0
    while IFS= read -r line; do
        [[ ! $line =~ $pattern ]] || echo "${BASH_REMATCH[3]}"
    done <<<"$help"
}

_cutrace_value() {
    case $subcommand:$1 in
    :MODE) _cutrace_words "light standard deep" ;;
    report:FORMAT) _cutrace_words "text json junit html" ;;
    *:FORMAT) _cutrace_words "text json" ;;
    *:sm_NN) _cutrace_words "sm_70 sm_75 sm_80 sm_86 sm_89 sm_90 sm_100 sm_120" ;;
    *:*'|'*) _cutrace_words "${1//|/ }" ;;
    *:FILE) _cutrace_paths -f ;;
    *:DIR) _cutrace_paths -d ;;
    esac
}

# The traced command starts at word $1.
_cutrace_command() {
    if declare -F _command_offset >/dev/null; then
        _command_offset "$1"
    elif ((COMP_CWORD == $1)) && [[ $current != */* ]]; then
        mapfile -t COMPREPLY < <(compgen -c -- "$current")
    else
        _cutrace_paths -f
    fi
}

_cutrace() {
    local program=${1/#\~/$HOME} current=$2 previous=${COMP_WORDS[COMP_CWORD - 1]}
    local help subcommands subcommand='' placeholder i
    COMPREPLY=()
    help=$("$program" --help 2>/dev/null) || return 0
    subcommands=$(sed -n '/^Subcommands/,/^$/s/^  \([a-z]\+\) .*/\1/p' <<<"$help")
    if ((COMP_CWORD > 1)) && grep -qxF -- "${COMP_WORDS[1]}" <<<"$subcommands"; then
        subcommand=${COMP_WORDS[1]}
        help=$("$program" "$subcommand" --help 2>/dev/null)
    fi
    for ((i = 1; i < COMP_CWORD; i++)); do
        if [[ ! $subcommand && ${COMP_WORDS[i]} == -- ]]; then
            _cutrace_command $((i + 1))
            return
        fi
    done

    # Bash splits --mode=deep into three words.
    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
    placeholder=$(_cutrace_placeholder "$previous")
    if [[ $placeholder ]]; then
        _cutrace_value "$placeholder"
    elif [[ $current == -* ]] || [[ ! $subcommand && $COMP_CWORD -gt 1 ]]; then
        _cutrace_words "$(sed -n 's/^  \(-[a-z], \)\?\(--[a-z-]\+\).*/\2/p' <<<"$help")"
        [[ $subcommand ]] || _cutrace_words --
    else
        case $subcommand in
        '') _cutrace_words "$subcommands" ;;
        explain) _cutrace_words "$("$program" explain | sed -n 's/^ *\([a-z][a-z-]*\)  .*/\1/p')" ;;
        inspect) _cutrace_paths -f ;;
        kernel) _cutrace_words install ;;
        doctor) ;;
        *) _cutrace_paths -d ;;
        esac
    fi
}

complete -F _cutrace cutrace
