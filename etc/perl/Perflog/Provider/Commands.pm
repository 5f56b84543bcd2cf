package Perflog::Provider::Commands;

# Times the commands that ARC's batch system modules run, by standing in for their open, close and
# backticks. A piped command is timed from open to close, since ARC parses its output as it comes.

use strict;
no warnings;

use Time::HiRes qw(clock_gettime);

my @MODULES = qw(SLURMmod SLURM Condor PBS PBSPRO LSF SGEmod SGE LL);
my ($MONOTONIC, $SIGPIPE, $MAX_OPTIONS) = (Time::HiRes::CLOCK_MONOTONIC(), 13, 16);

my $log;
# The piped commands that have not been closed, by handle.
my %piped;

# This must run before the modules are compiled.
sub install {
    ($log) = @_;
    no strict 'refs';
    for my $module (@MODULES) {
        *{"${module}::$_"} = \&{"_$_"} for qw(open close readpipe);
    }
    return;
}

sub _readpipe (_) {
    my $run    = _as_caller('CORE::readpipe($_[0])');
    my $call   = _begin($_[0]);
    my @output = wantarray ? &$run : scalar &$run;
    _report($call, $?);
    return wantarray ? @output : $output[0];
}

sub _open (*;$@) {
    my $open = _as_caller('CORE::open($_[0]' . join('', map {", \$_[$_]"} 1 .. $#_) . ')');
    my $call = _begin(@_ == 2 ? $_[1] =~ /\A(.*)\|\s*\z/s : $_[1] eq '-|' ? "@_[2 .. $#_]" : ());
    _report(delete $piped{ _handle($_[0]) }) if defined $_[0];
    my $opened = &$open;
    if    (!$opened) { _report($call, -1) }
    elsif ($call)    { $piped{ $call->{handle} = _handle($_[0]) } = $call }
    return $opened;
}

sub _close (;*) {
    my $closed = &{ _as_caller(@_ ? 'CORE::close($_[0])' : 'CORE::close()') };
    _report(delete $piped{ _handle($_[0]) }, $?) if @_;
    return $closed;
}

# Some modules never close a pipe. Its exit status is then not known.
sub report_unclosed {
    _report(delete $piped{$_}) for keys %piped;
    return;
}

# Compiles CODE as if it stood where the stand-in was called. So it finds the caller's handles, and
# Perl's warnings, such as "Can't exec", read as they would have.
sub _as_caller {
    my ($code) = @_;
    my ($package, $file, $line, $warnings) = (caller 1)[0, 1, 2, 9];
    local ($@, $!);
    return eval "package $package; no strict 'refs'; BEGIN { \${^WARNING_BITS} = \$warnings }\n"
        . "#line $line \"$file\"\nsub { $code }";
}

# The handle that the stand-in's caller means by a name, a glob or a reference.
sub _handle {
    my ($given) = @_;
    no strict 'refs';
    return \*{ ref $given || $given =~ /::/ ? $given : caller(1) . "::$given" };
}

# Starts timing a shell command, if it is the batch system's. ARC gives those with their directory,
# unlike find or date. Only the options' names are kept, so that calls say nothing about a user.
sub _begin {
    my ($first) = $_[0] =~ s/"(?:[^"\\]|\\.)*"|'[^']*'|`[^`]*`/_/gsr =~ /\A([^|;&]*)/;
    my ($program, @words) = split ' ', $first;
    $program =~ s{.*/}{} or return undef;
    my @options = map {/\A(--?[A-Za-z][\w-]{0,30})(?:=|\z)/a} @words;
    splice @options, $MAX_OPTIONS;

    # A pipe that was read to its end, and left open, must not be charged for this command.
    local ($., $!);
    $_->{ended} //= clock_gettime($MONOTONIC) for grep { eof $_->{handle} } values %piped;
    my $lrms = lc(caller 1) =~ s/mod\z//r;
    return { lrms => $lrms, command => "@{[ $program, @options ]}", began => clock_gettime($MONOTONIC) };
}

# CALL, STATUS as $? has it.
sub _report {
    my ($call, $status) = @_;
    return if !$call;
    my $seconds = ($call->{ended} // clock_gettime($MONOTONIC)) - $call->{began};
    my $exit    = $status == -1 ? 127 : $status & 127 ? 128 + ($status & 127) : $status >> 8;
    # SIGPIPE only means that ARC had read what it wanted.
    undef $exit if $exit == 0 || $exit == 128 + $SIGPIPE;
    $log->timing('lrmscalltiming', $seconds, %$call{qw(lrms command)}, exit => $exit);
    return;
}

1;
