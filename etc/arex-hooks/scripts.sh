# shellcheck shell=dash disable=SC1090,SC1091,SC2034,SC2154
# What ARC's submit, cancel and scan scripts load in place of their common functions.
# install.pl sets _perflog_role, and _perflog_lrms unless the scripts are to be left alone.

# From here on, the script and all that it starts see ARC where it really is.
pkglibexecdir=$_perflog_arc${pkglibexecdir#"$ARC_LOCATION"}
pkgdatadir=$_perflog_arc/share/arc
ARC_LOCATION=$_perflog_arc

_perflog_record() {
    "$_perflog_hooks/record" "$@" 2>/dev/null || :
}

if [ -n "$_perflog_lrms" ]; then
    # ARC calls this once it has read the job and its settings, and before it looks for commands.
    init_perflog() {
        # An empty PERL_BADLANG keeps Perl quiet about a bad locale. call.pl removes both again.
        export _PERFLOG_CALLER="$_perflog_role ${joboption_gridid-}" PERL_BADLANG="${PERL_BADLANG-}"
        eval "CONFIG_$_perflog_bin_option=\$_perflog_hooks/bin"
        unset perflogdir
        [ "$_perflog_role" = cancel ] || _perflog_begin
    }
    [ "$_perflog_role" = cancel ] || . "$_perflog_hooks/$_perflog_role.sh"
fi

. "$pkgdatadir/${_perflog_role}_common.sh" || return

# With its timers on, a scanner calls this in each pass. ARC's version runs `ls -l` on the control
# directory and `top` three times, for figures that systemdata samples at far less cost.
if [ -n "$_perflog_lrms" ] && [ "$_perflog_role" = scan ]; then
    perflog_common() { _perflog_pass_begins; }
fi
