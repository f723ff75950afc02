# Completion for bash 3.2 and later. Commands, flags and names are read off the program's help.

_weir_words() {
    local each
    for each in $1; do
        if [[ $each == "$2"* ]]; then COMPREPLY+=("$each"); fi
    done
}

# Short names, and beside them the files that the shell would have offered.
_weir_models() {
    local file
    _weir_words "$("$program" --help | sed -n '/^Models with short names:/,/^$/s/^ //p')" "$word"
    ((${#COMPREPLY[@]})) || return
    while IFS= read -r file; do COMPREPLY+=("$file"); done < <(compgen -f -- "$word")
    compopt -o filenames 2>/dev/null
}

_weir() {
    local program=${COMP_WORDS[0]/#\~/$HOME} command=${COMP_WORDS[1]}
    local word=${COMP_WORDS[COMP_CWORD]} flag=${COMP_WORDS[COMP_CWORD - 1]} page value
    COMPREPLY=()
    if ((COMP_CWORD == 1)) || [[ $command == help ]]; then
        _weir_words "$("$program" --help 2>/dev/null | awk '/^  [a-z]+  / { print $1 }')" "$word"
        compopt +o default 2>/dev/null
        return 0
    fi

    # bash splits --flag=value into three words.
    if [[ $word == = ]]; then word=; elif [[ $flag == = ]]; then flag=${COMP_WORDS[COMP_CWORD - 2]}; fi
    page=$("$program" help "$command" 2>/dev/null)
    value=$(awk -F '  +' -v flag="$flag" \
        '/^  -/ && split($2, usage, " ") > 1 && usage[1] == flag { print usage[2] }' <<<"$page")
    case $value in
    *\|FILE)
        value=${value%|FILE}
        _weir_words "${value//|/ }" "$word"
        return 0
        ;;
    *\|*) _weir_words "${value//|/ }" "$word" ;;
    '')
        if [[ $word != -* ]]; then
            if ((COMP_CWORD == 2)) && [[ $page =~ FLAGS]\ (MODEL|REPO) ]]; then _weir_models; fi
            return 0
        fi
        _weir_words "$(awk '/^  -/ { print $1 }' <<<"$page")" "$word"
        ;;
    F | FILE | OUT | DIR | MODEL | PATH) return 0 ;; # the shell's own file names
    esac
    compopt +o default 2>/dev/null
    return 0
}

complete -o default -F _weir weir
