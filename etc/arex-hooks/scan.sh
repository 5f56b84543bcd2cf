# shellcheck shell=dash disable=SC2016,SC2034,SC2139,SC2154,SC2317
# Hooks for ARC's scanners. ARC's own timers are switched on, and these add what they leave out.

_perflog_begin() {
    perflogdir=$_perflog_hooks/perflogdir
    perflogfile=$perflogdir/backends.perflog
    _perflog_record begin
}

_perflog_pass_begins() { :; }

# The scanners write their own timings, and each job's result, with `echo`.
_perflog_watch_echo() {
    echo() {
        case ${1-} in
            '['*'] scan-'*'-job, '*)
                # ARC times a few batch commands itself, and call.pl has recorded those already.
                case ${1#*-job, } in squeue* | condor_q* | bjobs* | llq* | qstat*) return 0 ;; esac
                ;;
            [0-9]* | -[0-9]*)
                command echo "$@" || return
                [ ! -f /proc/self/fd/1 ] || _perflog_record 'done' "$1"
                return
                ;;
        esac
        command echo "$@"
    }
}

# FILE FUNCTION BEFORE AFTER: run two commands around a function that FILE has yet to define.
#
# A POSIX shell cannot copy a function. So an alias renames ARC's as it is defined, and removes
# itself. That is safe only if FILE defines the function before it uses the name in any other way.
_perflog_wrap() {
    case $(grep -E -m 1 "^[^#]*\\<$2\\>" "$1" 2>/dev/null) in
        "$2()"* | "$2 ()"*) ;;
        *) return 0 ;;
    esac
    eval "$2() { $3; _perflog_arc_$2 \"\$@\"; set -- \$?; $4; return \"\$1\"; }"
    alias "$2=unalias $2; _perflog_arc_$2"
}

# FUNCTION SPAN: time one of the scanner's own functions.
_perflog_span() {
    _perflog_wrap "$0" "$1" "_perflog_record start $2" "_perflog_record stop $2"
}

# shellcheck disable=SC3044
[ -z "${BASH_VERSION-}" ] || shopt -s expand_aliases
_perflog_common=$pkgdatadir/scan_common.sh
_perflog_watch_echo

# A scanner's first step with a finished job is to look up its owner.
_perflog_wrap "$_perflog_common" get_owner_uid '_perflog_record start job "$1"' :

case $_perflog_lrms in
    slurm)
        # Between these two, the scanner reads the job's diag file and Slurm's account of the job.
        _perflog_wrap "$0" handle_commentfile : '_perflog_record start joblog'
        _perflog_wrap "$_perflog_common" job_write_diag '_perflog_record stop joblog' :
        ;;
    condor)
        _perflog_wrap "$0" process_job '_perflog_watch_echo; _perflog_record start job "$gridid"' :
        _perflog_span condor_read_history joblog
        _perflog_span condor_read_log joblog
        # ARC 7's scanner has no timers. It lists ARC's jobs, asks HTCondor, handles each and sleeps.
        if ! grep -q perflogfile "$0"; then
            # It echoes the list of all jobs once for each job, which a function would slow down.
            unset -f echo
            _perflog_pass_begins() { _perflog_record start controldir; }
            _perflog_wrap "$0" scan_init '_perflog_record stop controldir' '_perflog_record start pass'
            sleep() {
                _perflog_record stop pass
                command sleep "$@"
            }
        fi
        ;;
    pbs | pbspro) _perflog_span process_log_file wholelog ;;
    sge) _perflog_span write_diagfile_acct joblog ;;
esac
