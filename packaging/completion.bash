# shellcheck shell=bash
# Completes gpufeed's commands and options, from the program's own help.

_gpufeed() {
    local program=${1/#\~\//$HOME/} word=$2 choices
    if ((COMP_CWORD == 1)); then
        choices="--help --version $("$program" --help 2>/dev/null | sed -nE 's/^  ([a-z]+) .*/\1/p')"
    elif [[ $word == -* ]]; then
        choices=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null |
            sed -nE 's/^  (--[a-z-]+) .*/\1/p')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

# Where there is no choice, the word is a path.
complete -o default -F _gpufeed gpufeed
