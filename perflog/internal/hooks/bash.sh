# shellcheck shell=bash
# For bash 5: builtins in place of the programs that posix.sh runs, and a fast path for spans.
# shellcheck disable=SC2034,SC2053,SC2154

# Whole seconds of the last record, with a `*` after them; that second as text; each span's start;
# and the middle of a line, for each SYSTEM,METRIC that may take the fast path.
_perflog_second='' _perflog_date=''
declare -gA _perflog_starts _perflog_heads=()

# By the number of arguments to perflog_stop, what its parameters look like when joined.
_perflog_shapes=([3]='-' [4]='*=*' [5]='*=*;*=*' [6]='*=*;*=*;*=*')
_perflog_odd='*[!!-$&-+./0-:<-~-]*'

perflog_start() {
    _perflog_kept=$? _perflog_starts[x${1-}]=${EPOCHREALTIME/[.,]}
    [[ $- == *e* ]] || return "$_perflog_kept"
}

# An expansion costs bash about as much as a system call, and a call copies the function's text.
# So this writes only the usual record: a span under a second, of a metric written before, with up
# to three parameters that need no escaping. _perflog_stop writes any other.
perflog_stop() {
    _perflog_kept=$? _perflog_now=${EPOCHREALTIME/[.,]} _perflog_text=${4--}${5+;$5}${6+;$6} \
        _perflog_head=${_perflog_heads[${2-},${3-}]-} _perflog_file=$_perflog_dir/${2-}.perflog \
        _perflog_took=$((_perflog_now - ${_perflog_starts[x${1-}]-0}))
    if [[ $_perflog_head && $_perflog_now == $_perflog_second && $_perflog_took != ???????* &&
        $_perflog_took != -* && $_perflog_text == ${_perflog_shapes[$#]-} &&
        ${#_perflog_text} -lt 500 && -f $_perflog_file && ! -L $_perflog_file ]] &&
        { [[ ${4-}${5-}${6-} != $_perflog_odd ]] || _perflog_only_inner_spaces "${4-}${5-}${6-}"; }
    then
        printf '%s, 0.%06d000 s\n' "$_perflog_date${_perflog_now: -6}$_perflog_head$_perflog_text" \
            "$_perflog_took" 2>&- >>"$_perflog_file" || _perflog_lose
    else
        _perflog_stop "$@" || :
    fi
    [[ $- == *e* ]] || return "$_perflog_kept"
}

_perflog_only_inner_spaces() {
    [[ ${1// } != $_perflog_odd && \;$_perflog_text != *[=\;]\ * && $_perflog_text\; != *\ [=\;]* ]]
}

_perflog_span() {
    _perflog_starts[x]=$1
    shift
    perflog_stop '' "$@"
}

_perflog_stop() {
    local _perflog_began=${_perflog_starts[x${1-}]-}
    _perflog_is_on || return
    if [[ ! $_perflog_began ]]; then
        _perflog_complain 'perflog_stop: this SPAN has had no perflog_start'
        return
    fi
    shift
    _perflog_stamp_now
    _perflog_any_span "$_perflog_began" "$@" || return
    _perflog_head="Z, $_perflog_origin, $1, $_perflog_inner, $2, "
    [[ $_perflog_way == direct && $_perflog_lost == 0 ]] && _perflog_fits "$_perflog_head" 400 &&
        [[ $2 != - && $2 != $_perflog_odd ]] && _perflog_heads[$1,$2]=$_perflog_head
}

_perflog_lose() {
    _perflog_lost=$((_perflog_lost + 1)) _perflog_heads=()
}

_perflog_is_on() {
    _perflog_follow "$EPOCHSECONDS"
    [[ $_perflog_way != off ]]
}

_perflog_clock() {
    _perflog_now=${EPOCHREALTIME/[.,]}
}

_perflog_stamp_now() {
    if [[ $_perflog_now != $_perflog_second ]]; then
        _perflog_second="${_perflog_now::-6}*"
        TZ=UTC0 printf -v _perflog_date '%(%Y-%m-%dT%H:%M:%S)T.' "${_perflog_now::-6}"
    fi
    _perflog_stamp=$_perflog_date${_perflog_now: -6}Z
}

_perflog_is_function() {
    declare -F -- "$1" >/dev/null
}

_perflog_encode_byte() {
    printf -v _perflog_byte %d "'$_perflog_byte"
    printf -v _perflog_byte %%%02X $((_perflog_byte & 255))
}

_perflog_print_number() {
    local LC_ALL=C
    printf -v _perflog_number "%$1" "$2"
}

_perflog_read_file() {
    local LC_ALL=C
    IFS= read -r -d '' _perflog_text <"$1"
}

_perflog_can_glob() {
    ! shopt -q failglob
}
