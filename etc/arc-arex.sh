# shellcheck shell=bash
# Switches on the perflog writers of ARC 6 and 7 when [custom:perflog] in arc.conf says
# enable_perflog_reporting = yes. Put this line in /etc/default/arc-arex (Debian) or
# /etc/sysconfig/arc-arex (EL), which A-REX's start script reads, and restart A-REX:
#
#   . /opt/arc-perflog/share/arc-perflog/etc/arc-arex.sh
#
# With PERFLOG_BATCH_SCRIPTS=no on a line above it, ARC's batch system scripts record nothing.
#
# ARC's validator rejects those writers' own settings in arc.conf. But A-REX runs on an expanded
# copy of arc.conf, so this file adds them to the copy and to the environment, after validation.

# Print the last value of option $1 in [custom:perflog], from arc.conf and then arc.conf.d.
# shellcheck disable=SC2016
_perflog_option() {
    find -L "$ARC_CONFIG.d" -name '*.conf' -type f -print0 2>/dev/null | LC_ALL=C sort -z |
        LC_ALL=C xargs -0 awk -v option="$1" '
            FNR == 1 { ours = 0 }
            { gsub(/^[ \t]+|[ \t\r]+$/, "") }
            /^\[/ { ours = /^\[custom[ \t]*:[ \t]*perflog[ \t]*\]$/ }
            ours && sub("^" option "[ \t]*=[ \t]*", "") {
                gsub(/^["\047]|["\047]$/, "")
                if ($0 != "") value = $0
            }
            END { print value }' "$ARC_CONFIG"
}

_perflog_switch_on() {
    local switch directory
    switch=$(_perflog_option enable_perflog_reporting)
    case ${switch,,} in
        yes | expert-debug-on) ;;
        *) return ;;
    esac
    directory=$(_perflog_option perflogdir)
    directory=${directory:-/var/log/arc/perfdata}

    # ARC does not make the directory, and drops its records in silence without one.
    if [ ! -e "$directory" ]; then
        install -d -m 0750 ${USERNAME:+-o "$USERNAME"} "$directory" || return
    fi
    printf '[common/perflog]\nperflogdir=%s\n' "$directory" >> "$ARC_RUNTIME_CONFIG"
    if [ "${PERFLOG_BATCH_SCRIPTS:-yes}" != no ]; then
        export CONFIG_enable_perflog_reporting=expert-debug-on CONFIG_perflogdir="$directory"
    fi
}

# The start script ends with "exec arched ...", so a function named exec runs just before A-REX,
# and starts it whatever went wrong. The init script reads this file too, but has no expanded copy.
if [ -n "${BASH_VERSION:-}" ] && [ ! -o posix ]; then
    eval 'exec() {
        [ ! -f "${ARC_RUNTIME_CONFIG:-}" ] || _perflog_switch_on
        builtin exec "$@"
    }'
fi
