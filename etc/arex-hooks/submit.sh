# shellcheck shell=dash disable=SC2034,SC2154
# ARC's submit scripts time their own two steps, but name no job, and append to a file that the
# job's user cannot write. These hooks take those timings, and send them with the job's id.

_perflog_begin() {
    perflogdir=$_perflog_hooks/discard
    perflogfilesub=$perflogdir/submission.perflog
}

echo() {
    case ${1-} in
        '['*'] submit-'*'-job, JobScriptCreation: '*)
            _perflog_record value jobcreationtiming "${1##* }"
            ;;
        '['*'] submit-'*'-job, JobS'*'ubmission: '*) # The PBS scripts spell it JobSiubmission.
            _perflog_record value jobsubmissiontiming "${1##* }"
            ;;
    esac
    command echo "$@"
}
