package Perflog::Provider;

# Times ARC's information provider, which is not changed: perl -MPerflog::Provider CEinfo.pl ...
# In any other program this module does nothing, and loads no other module of ours.
#
#   PERFLOG_INFOSYS=no         switches it off
#   PERFLOG_INFOSYS_DIR        the perflog directory; without one it is off
#   PERFLOG_INFOSYS_HOST       the records' host; by default the machine's name
#   PERFLOG_INFOSYS_SLOWEST    how many of a run's slowest jobs and files to record, or "all"

use strict;
no warnings;    # The provider runs under -w, and its log must not gain a line.

my $DEFAULT_SLOWEST = 5;

my ($log, $provider_pid);
# The phases that have begun and not ended, each as its name and its start. The first is "all".
my @open_phases;

sub import {
    return if $log || $0 !~ m{(?:\A|/)CEinfo\.pl\z} || lc $ENV{PERFLOG_INFOSYS} eq 'no';
    # The provider's commands get the environment that they would have had.
    my ($directory, $host, $slowest) = delete @ENV{ map {"PERFLOG_INFOSYS_$_"} qw(DIR HOST SLOWEST) };
    # Before Perl 5.20, variables were not expanded in backticks that had been overridden.
    return if !$directory || $] < 5.020;
    local ($@, $!);
    eval {
        require Perflog::Logger;
        require Perflog::Provider::Commands;
        require Perflog::Provider::ControlDir;
    } or return;

    $log = Perflog::Logger->new(
        directory => $directory, system => 'infosys', subsystem => 'CEinfo', host => $host);
    ($provider_pid, @open_phases) = ($$, [all => _now()]);
    $slowest = lc $slowest eq 'all' ? 9**9**9 : $slowest =~ /\A[0-9]+\z/ ? $slowest : $DEFAULT_SLOWEST;
    Perflog::Provider::ControlDir::install($log, $slowest);
    Perflog::Provider::Commands::install($log);
    return;
}

# The provider is compiled by now. It runs each phase as `timed NAME, sub {...}`.
INIT {
    if ($log && (my $timed = CEInfo->can('timed'))) {
        no strict 'refs';
        *{'CEInfo::timed'} = sub {
            # This one only encloses four other phases, which would be counted twice.
            goto &$timed if $_[0] eq 'all info collectors';
            push @open_phases, [$_[0], _now()];
            my $result = &$timed;
            _end_phase();
            return $result;
        };
    }
}

# The provider exits at once on an error, so this may end a phase as well as the run.
END {
    if ($log && $$ == $provider_pid) {
        _end_phase($? || undef) while @open_phases;
    }
}

sub _end_phase {
    my ($exit) = @_;
    my ($phase, $began) = @{ pop @open_phases };
    my $seconds = _now() - $began;
    Perflog::Provider::ControlDir::report($seconds) if $phase eq 'GMJobsInfo';
    Perflog::Provider::Commands::report_unclosed();
    $log->timing('infosysphase', $seconds, phase => $phase, exit => $exit);
    return;
}

sub _now {
    return Time::HiRes::clock_gettime(Time::HiRes::CLOCK_MONOTONIC());
}

1;
