# shellcheck shell=bash
# Times ARC 6 and 7 when [custom:perflog] in arc.conf says enable_perflog_reporting = yes.
# `perforator enable` makes A-REX's start script read this file, through a line in
# /etc/default/arc-arex (Debian) or /etc/sysconfig/arc-arex (EL). Then restart A-REX.
#
# Each of these, on a line above that one, leaves a part of ARC alone:
#
#   PERFLOG_BATCH_SCRIPTS=no    the submit, cancel and scan scripts
#   PERFLOG_INFOSYS=no          the information provider
#
# PERFLOG_INFOSYS_SLOWEST says how many of the provider's slowest jobs and files to record, or "all".
#
# ARC's validator rejects the settings of ARC's own writers in arc.conf. But A-REX runs on an
# expanded copy of arc.conf, so this file adds them to the copy, after validation.

# Print the last value of option $1 in [custom:perflog], from arc.conf and then arc.conf.d.
# shellcheck disable=SC2016
_perflog_option() {
    find -L "$ARC_CONFIG.d" -name '*.conf' -type f -print0 2>/dev/null | LC_ALL=C sort -z |
        LC_ALL=C xargs -0 awk -v option="$1" '
            FNR == 1 { ours = 0; sub(/^\357\273\277/, "") }
            { gsub(/^[ \t]+|[ \t\r]+$/, "") }
            /^\[/ { ours = /^\[custom[ \t]*:[ \t]*perflog[ \t]*\]$/ }
            ours && sub("^" option "[ \t]*=[ \t]*", "") {
                gsub(/^["\047]|["\047]$/, "")
                if ($0 != "") value = $0
            }
            END { print value }' "$ARC_CONFIG"
}

# Print yes or no for the variable named $1. Whoever typed "off" or "false" wants no hook either.
_perflog_wanted() {
    local -l value=${!1:-yes}
    if [[ $value != yes && $value != no ]]; then
        echo "arc-perflog: $1=${!1} is neither yes nor no, and counts as no" >&2
        value=no
    fi
    echo "$value"
}

_perflog_switch_on() {
    local switch directory scripts provider
    scripts=$(_perflog_wanted PERFLOG_BATCH_SCRIPTS)
    provider=$(_perflog_wanted PERFLOG_INFOSYS)
    # A-REX's helpers are given the copy, and follow `path` to the file that holds the switch.
    # `perforator check` reads the other two.
    printf '%s\n' '[custom:perflog-origin]' "path=$ARC_CONFIG" \
        "perflog_batch_scripts=$scripts" "perflog_infosys=$provider" >> "$ARC_RUNTIME_CONFIG"
    switch=$(_perflog_option enable_perflog_reporting)
    case ${switch,,} in
        yes | expert-debug-on) ;;
        *) return ;;
    esac
    directory=$(_perflog_option perflogdir)
    directory=${directory:-/var/log/arc/perfdata}
    if [[ $directory != /* ]]; then
        echo "arc-perflog: perflogdir = $directory is not an absolute path; nothing is timed" >&2
        return
    fi

    # ARC does not make the directory, and drops its records in silence without one.
    if [ ! -e "$directory" ]; then
        install -d -m 0750 ${USERNAME:+-o "$USERNAME"} "$directory" || return
    fi
    # ARC's writers follow links, so whoever could put one there could write as A-REX, often root.
    if [ -n "$(find -H "$directory" -maxdepth 0 -perm /022)" ]; then
        echo "arc-perflog: others can write to $directory; nothing is timed until it is 0750" >&2
        return
    fi
    printf '[common/perflog]\nperflogdir=%s\n' "$directory" >> "$ARC_RUNTIME_CONFIG"
    [[ $scripts == no && $provider == no ]] || _perflog_hook "$directory" "$scripts" "$provider"
}

# PERFLOGDIR SCRIPTS PROVIDER: give A-REX the mirror of ARC that arex-hooks/install.pl describes.
# shellcheck disable=SC2154
_perflog_hook() {
    local name mirror channel holder
    name=$(basename "$ARC_RUNTIME_CONFIG" .cfg)
    mirror=/var/spool/arc-perflog/$name channel=/run/arc-perflog/$name
    if ! /usr/bin/perl "$_perflog_etc/arex-hooks/install.pl" --arc "$ARC_LOCATION" \
        --config "$ARC_RUNTIME_CONFIG" --user "${USERNAME:-root}" --perflogdir "$1" \
        --mirror "$mirror" --channel "$channel" --scripts "$2" --provider "$3" \
        --slowest "${PERFLOG_INFOSYS_SLOWEST-}" --trial-uid 65534
    then
        echo "arc-perflog: A-REX starts without the hooks for its scripts and its provider" >&2
        return
    fi
    export ARC_LOCATION=$mirror
    if [ -p "$channel/pipe" ]; then
        # A pipe keeps its content only while it is open, so A-REX inherits this descriptor.
        # shellcheck disable=SC2034
        command exec {holder}<> "$channel/pipe" && "$channel/record" admit
    fi
}

# The start script ends with "exec arched ...", so a function named exec runs just before A-REX,
# and starts it whatever went wrong. The init script reads this file too, but has no expanded copy.
if [ -n "${BASH_VERSION:-}" ] && [ ! -o posix ]; then
    eval '_perflog_etc=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
    exec() {
        [ ! -f "${ARC_RUNTIME_CONFIG:-}" ] || _perflog_switch_on
        builtin exec "$@"
    }'
fi
