# shellcheck shell=dash
# The functions, for any shell that has `local`. bash.sh replaces the parts that fork.
#
# `perflog shell` adds these, with _perflog_run and _perflog_usual_unit:
#   _perflog_way     off; direct; or command, where only `perflog log` can write safely
#   _perflog_dir, _perflog_conf, _perflog_refused (systems with hard links)
#   _perflog_origin  host and version; _perflog_inner  subsystem and subsubsystem; both escaped
# shellcheck disable=SC2154

# perflog_time SYSTEM METRIC [KEY=VALUE]... -- COMMAND [ARG]...
perflog_time() {
    local _perflog_began='' _perflog_exit=0 _perflog_words=0 _perflog_word
    for _perflog_word; do
        [ "$_perflog_word" = -- ] && break
        _perflog_words=$((_perflog_words + 1))
    done
    if [ $((_perflog_words + 1)) -ge $# ]; then
        _perflog_complain 'perflog_time: no COMMAND to time: put it last, after --' || :
        return 2
    fi
    if _perflog_is_on; then
        _perflog_clock
        _perflog_began=$_perflog_now
    fi
    # To the left of `||`, a function would run with `set -e` suspended.
    if _perflog_needs_errexit "$_perflog_words" "$@"; then
        _perflog_command "$_perflog_words" "$@"
        _perflog_exit=$?
    else
        _perflog_command "$_perflog_words" "$@" || _perflog_exit=$?
    fi
    if [ -n "$_perflog_began" ]; then
        _perflog_clock
        # Keep only the arguments before `--`.
        for _perflog_word; do
            shift
            if [ $((_perflog_words -= 1)) -ge 0 ]; then set -- "$@" "$_perflog_word"; fi
        done
        [ "$_perflog_exit" = 0 ] || set -- "$@" "exitstatus=$_perflog_exit"
        _perflog_span "$_perflog_began" "$@" || :
    fi
    return "$_perflog_exit"
}

# perflog_start SPAN
perflog_start() {
    local _perflog_exit=$?
    case ${1-} in
        '' | *[!A-Za-z0-9_]*) _perflog_complain 'perflog_start: a SPAN is letters, digits and _' || : ;;
        *)
            if _perflog_is_on; then _perflog_clock; else _perflog_now=off; fi
            eval "_perflog_span_$1=\$_perflog_now"
            ;;
    esac
    case $- in *e*) return 0 ;; esac
    return "$_perflog_exit"
}

# perflog_stop SPAN SYSTEM METRIC [KEY=VALUE]...
perflog_stop() {
    local _perflog_exit=$?
    _perflog_stop "$@" || :
    case $- in *e*) return 0 ;; esac
    return "$_perflog_exit"
}

# perflog_log SYSTEM METRIC VALUE [KEY=VALUE]...
perflog_log() {
    local _perflog_exit=$?
    _perflog_log "$@" || :
    case $- in *e*) return 0 ;; esac
    return "$_perflog_exit"
}

_perflog_command() {
    shift $(($1 + 2))
    "$@"
}

_perflog_needs_errexit() {
    case $- in *e*) ;; *) return 1 ;; esac
    shift $(($1 + 2))
    _perflog_is_function "$1"
}

_perflog_stop() {
    local _perflog_began=''
    _perflog_is_on || return
    _perflog_clock
    case ${1-} in '' | *[!A-Za-z0-9_]*) ;; *) eval "_perflog_began=\${_perflog_span_$1-}" ;; esac
    case $_perflog_began in
        '') _perflog_complain 'perflog_stop: this SPAN has had no perflog_start' ;;
        off) ;;
        *) shift && _perflog_span "$_perflog_began" "$@" ;;
    esac
}

# BEGAN SYSTEM METRIC [KEY=VALUE]..., in microseconds as _perflog_now is.
_perflog_span() {
    _perflog_any_span "$@"
}

_perflog_any_span() {
    local _perflog_took=$((_perflog_now > $1 ? _perflog_now - $1 : 0)) _perflog_part
    _perflog_part=$((_perflog_took % 1000000 + 1000000))
    shift
    _perflog_record "$((_perflog_took / 1000000)).${_perflog_part#1}000 s" "$@"
}

_perflog_log() {
    local _perflog_system="${1-}" _perflog_metric="${2-}" _perflog_value="${3-}"
    local _perflog_number _perflog_unit
    _perflog_is_on || return
    if [ $# -lt 3 ]; then
        _perflog_complain 'perflog_log: expected SYSTEM METRIC VALUE [KEY=VALUE]...'
        return
    fi
    _perflog_clock
    _perflog_stamp_now
    shift 3
    _perflog_number=${_perflog_value%%[!0-9.-]*}
    _perflog_unit=${_perflog_value#"$_perflog_number"}
    case ${_perflog_unit# } in
        '') _perflog_usual_unit "$_perflog_metric" && _perflog_unit=" $_perflog_unit" ;;
        s | B | B/s | count | ratio) _perflog_unit=" ${_perflog_unit# }" ;;
        ms) _perflog_unit='e-3 s' ;;
        us) _perflog_unit='e-6 s' ;;
        ns) _perflog_unit='e-9 s' ;;
        *) _perflog_number='' ;;
    esac
    [ ${#_perflog_number} -le 30 ] || _perflog_number=''
    case ${_perflog_number#-} in
        '' | .* | *. | *.*.* | *-*)
            _perflog_delegate "$_perflog_value" "$_perflog_system" "$_perflog_metric" "$@"
            ;;
        *)
            case $_perflog_unit in
                *' s') _perflog_print_number .9f "$_perflog_number${_perflog_unit% s}" ;;
                # A double holds 15 digits. A longer number is written as it was given.
                *) [ ${#_perflog_number} -gt 15 ] || _perflog_print_number .15g "$_perflog_number" ;;
            esac
            _perflog_record "$_perflog_number ${_perflog_unit#* }" "$_perflog_system" "$_perflog_metric" "$@"
            ;;
    esac
}

# CONVERSION NUMBER. Sets _perflog_number.
_perflog_print_number() {
    _perflog_number=$(LC_ALL=C printf "%$1" "$2")
}

# 'NUMBER UNIT' SYSTEM METRIC [KEY=VALUE]...
_perflog_record() {
    local _perflog_line _perflog_path="$_perflog_dir/${2-}.perflog"
    case ${2-} in
        '' | [!a-z]* | *[!a-z0-9_-]*)
            _perflog_complain 'perflog: a SYSTEM is a lower-case letter, then those, digits, _ or -'
            return
            ;;
    esac
    _perflog_format "$@" || return
    # A shell may split a longer line over several writes, and another writer come between them.
    if [ "$_perflog_way" = command ] || [ -z "$_perflog_line" ]; then
        _perflog_delegate "$@"
    elif ! _perflog_append "$2" "$_perflog_line"; then
        _perflog_lose
    elif [ "$_perflog_lost" != 0 ]; then
        _perflog_format "$_perflog_lost count" "$2" recordslost reason=shell
        _perflog_append "$2" "$_perflog_line" && _perflog_lost=0
    fi
}

# As _perflog_record. Sets _perflog_line, which is empty if it would be too long for one write.
_perflog_format() {
    local _perflog_value="$1" _perflog_pairs='' _perflog_word _perflog_text
    if [ -z "${3-}" ]; then
        _perflog_complain 'perflog: METRIC is empty'
        return
    fi
    _perflog_line=''
    _perflog_fits "$*" 1000 || return 0
    _perflog_escape "$3"
    [ "$3" != - ] || _perflog_text=%2D
    _perflog_line="$_perflog_stamp, $_perflog_origin, $2, $_perflog_inner, $_perflog_text"
    shift 3
    for _perflog_word; do
        case $_perflog_word in
            *=*) ;;
            *) _perflog_complain 'perflog: a parameter is not KEY=VALUE' || return ;;
        esac
        _perflog_escape "${_perflog_word%%=*}"
        _perflog_pairs="$_perflog_pairs${_perflog_pairs:+;}$_perflog_text"
        _perflog_escape "${_perflog_word#*=}"
        _perflog_pairs="$_perflog_pairs=$_perflog_text"
    done
    _perflog_line="$_perflog_line, ${_perflog_pairs:--}, $_perflog_value"
    _perflog_fits "$_perflog_line" 1000 || _perflog_line=''
}

# TEXT BYTES
_perflog_fits() {
    case $1 in *[!\ -~]*) local LC_ALL=C ;; esac
    [ ${#1} -le "$2" ]
}

# Sets _perflog_text.
_perflog_escape() {
    _perflog_text=$1
    case $1 in *[!\ -~]* | *[%,\;]*) _perflog_escape_bytes "$1" ;; esac
    case $_perflog_text in ' '*) _perflog_text="%20${_perflog_text# }" ;; esac
    case $_perflog_text in *' ') _perflog_text="${_perflog_text% }%20" ;; esac
}

_perflog_escape_bytes() {
    local LC_ALL=C _perflog_rest="$1" _perflog_size _perflog_byte
    _perflog_text=''
    while [ -n "$_perflog_rest" ]; do
        case $_perflog_rest in
            [%,\;]* | [[:cntrl:]]*) _perflog_size=1 ;;
            "$_perflog_c2"["$_perflog_c1"]*) _perflog_size=2 ;;
            "$_perflog_u2028"* | "$_perflog_u2029"*) _perflog_size=3 ;;
            *) _perflog_size=0 ;;
        esac
        while :; do
            _perflog_byte=${_perflog_rest%"${_perflog_rest#?}"}
            _perflog_rest=${_perflog_rest#?}
            [ "$_perflog_size" = 0 ] || _perflog_encode_byte
            _perflog_text=$_perflog_text$_perflog_byte
            [ $((_perflog_size -= 1)) -gt 0 ] || break
        done
    done
}

# SYSTEM LINE. The directory is its owner's alone, so nobody can race these checks.
_perflog_append() {
    case $_perflog_refused in *" $1 "*) return 1 ;; esac
    [ ! -L "$_perflog_path" ] || return
    [ -e "$_perflog_path" ] ||
        (umask 027 && { [ -d "$_perflog_dir" ] || mkdir "$_perflog_dir"; } && true >>"$_perflog_path")
    [ -f "$_perflog_path" ] || return
    # A failed write may have left part of a line, which gets the torn mark.
    if [ "$_perflog_lost" != 0 ] && [ -n "$(command -p tail -c 1 "$_perflog_path")" ]; then
        printf '%%torn\n' >>"$_perflog_path" || return
    fi
    printf '%s\n' "$2" >>"$_perflog_path"
} 2>/dev/null

# VALUE SYSTEM METRIC [KEY=VALUE]...
_perflog_delegate() {
    local _perflog_value="$1" _perflog_system="$2" _perflog_metric="$3" _perflog_said
    shift 3
    _perflog_said=$(_perflog_run log -- "$_perflog_system" "$_perflog_metric" "$_perflog_value" "$@" 2>&1)
    case $? in
        0) ;;
        2) _perflog_complain "$_perflog_said" ;;
        *) _perflog_lose ;;
    esac
}

_perflog_lose() {
    _perflog_lost=$((_perflog_lost + 1))
}

# Prints a message and returns 1, so that the caller can return that status.
_perflog_complain() {
    printf '%s\n' "$1" >&2 || :
    return 1
}

# Given a clock's seconds: if the configuration has changed, have `perflog shell` read it again.
_perflog_follow() {
    local _perflog_was="$_perflog_sources" _perflog_settings
    [ "$1" -lt "$_perflog_looked" ] || [ "$1" -ge $((_perflog_looked + 5)) ] || return 0
    _perflog_read_sources
    if [ "$_perflog_looked" != 0 ] && [ "$_perflog_sources" != "$_perflog_was" ]; then
        _perflog_settings=$(_perflog_run shell 2>/dev/null) || :
        eval "$_perflog_settings"
    fi
    _perflog_looked=$1
}

_perflog_read_sources() {
    local - _perflog_file _perflog_text
    set +f
    set -- "$_perflog_conf" "$_perflog_dir/arc-version"
    if [ -d "$_perflog_conf.d" ] && _perflog_can_glob; then
        set -- "$@" "$_perflog_conf.d"/*.conf "$_perflog_conf.d"/*/*.conf
    fi
    _perflog_sources=''
    for _perflog_file; do
        _perflog_text=''
        if [ -f "$_perflog_file" ]; then _perflog_read_file "$_perflog_file" 2>/dev/null || :; fi
        _perflog_sources=$_perflog_sources$_perflog_text
    done
}

_perflog_is_on() {
    local _perflog_up=0 _perflog_idle
    { IFS=. read -r _perflog_up _perflog_idle </proc/uptime; } 2>/dev/null || _perflog_up=$(date +%s)
    _perflog_follow "$_perflog_up"
    [ "$_perflog_way" != off ]
}

# Sets _perflog_now; and _perflog_stamp, by the time that _perflog_stamp_now has run.
_perflog_clock() {
    _perflog_stamp=$(command -p date -u +%s%6N/%Y-%m-%dT%H:%M:%S.%6NZ) || :
    _perflog_now=${_perflog_stamp%/*} _perflog_stamp=${_perflog_stamp#*/}
    # A `date` that failed, or that knows no fractions of a second.
    case $_perflog_now in '' | *[!0-9]*) _perflog_now=0 _perflog_way=off ;; esac
}

_perflog_stamp_now() {
    return 0
}

_perflog_is_function() {
    case $(command -V -- "$1" 2>&1) in "$1 is a function"* | "$1 is a shell function"*) return 0 ;; esac
    return 1
}

_perflog_encode_byte() {
    _perflog_byte=$(printf '%%%02X' $(($(printf %d "'$_perflog_byte") & 255)))
}

_perflog_read_file() {
    _perflog_text=$(command -p cksum <"$1")
}

_perflog_can_glob() {
    return 0
}

_perflog_c2=$(printf '\302') _perflog_u2028=$(printf '\342\200\250') _perflog_u2029=$(printf '\342\200\251')
_perflog_c1=$(printf '\200\201\202\203\204\205\206\207\210\211\212\213\214\215\216\217')
_perflog_c1=$_perflog_c1$(printf '\220\221\222\223\224\225\226\227\230\231\232\233\234\235\236\237')
_perflog_lost=${_perflog_lost:-0} _perflog_looked=0 _perflog_sources=''
