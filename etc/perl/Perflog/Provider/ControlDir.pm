package Perflog::Provider::ControlDir;

# Times each job and each file that ARC's GMJobsInfo reads, by standing in for its open, close and
# opendir. These run for every file, so they only add up. Nothing is written until the end.

use strict;
no warnings;

use Time::HiRes qw(clock_gettime);

my $MONOTONIC = Time::HiRes::CLOCK_MONOTONIC();

my ($log, $slowest);
# The file and the job that are being read: the path as given to open, and when the reading began.
my ($file, $file_began, $job, $job_began);
# For each scope: how many were read, their total time, the candidates for the slowest, and the time
# that a new candidate has to beat.
my ($files, $jobs) = map { { count => 0, total => 0, slow => [], bar => -1 } } 1, 2;

# This must run before GMJobsInfo is compiled.
sub install {
    ($log, $slowest) = @_;
    no strict 'refs';
    *{"GMJobsInfo::$_"} = \&{"_$_"} for qw(open close opendir);
    # A handle's name is a mere string to a stand-in, so Perl would warn that some are "used only
    # once". `use GMJobsInfo` calls this just after compiling the module, and it uses each again.
    *{'GMJobsInfo::import'} = sub { map { \*{"GMJobsInfo::$_"} } grep {/\A[A-Z_]+\z/} keys %GMJobsInfo:: };
    return;
}

sub _open (*;$@) {
    my $now = clock_gettime($MONOTONIC);
    # A job's files begin with its "local" file. Its time includes what ARC does between them.
    if (substr($_[-1], -5) eq 'local') {
        _add($jobs, $now - $job_began, $job) if $job;
        ($job, $job_began) = ($_[-1], $now);
    }
    ($file, $file_began) = ($_[-1], $now);

    package GMJobsInfo;    # Perl looks for a handle's name in the current package.
    no strict 'refs';
    my $opened = @_ == 2 ? CORE::open($_[0], $_[1]) : CORE::open($_[0], $_[1], @_[2 .. $#_]);
    Perflog::Provider::ControlDir::_end_file() if !$opened;
    return $opened;
}

sub _close (;*) {
    _end_file();

    package GMJobsInfo;
    no strict 'refs';
    return CORE::close($_[0]);
}

# Listing the next directory is not part of the job before it.
sub _opendir (*$) {
    _end_job();

    package GMJobsInfo;
    no strict 'refs';
    return CORE::opendir($_[0], $_[1]);
}

sub _end_file {
    _add($files, clock_gettime($MONOTONIC) - $file_began, $file) if $file;
    undef $file;
    return;
}

sub _end_job {
    _add($jobs, clock_gettime($MONOTONIC) - $job_began, $job) if $job;
    undef $job;
    return;
}

# SCOPE, SECONDS, PATH
sub _add {
    my $scope = $_[0];
    $scope->{count}++;
    $scope->{total} += $_[1];
    return if $_[1] <= $scope->{bar};
    my $slow = $scope->{slow};
    push @$slow, [@_[1, 2]];
    $scope->{bar} = _keep_slowest($slow) if @$slow > 2 * $slowest;
    return;
}

# Sorts and cuts the candidates, and returns the time of the first that was cut.
sub _keep_slowest {
    my ($slow) = @_;
    @$slow = sort { $b->[0] <=> $a->[0] } @$slow;
    return @$slow > $slowest ? (splice @$slow, $slowest)[0][0] : undef;
}

# Writes the records of a scan that took SECONDS in all.
sub report {
    my ($seconds) = @_;
    _end_job();
    $log->timing('controldirreadtiming', $seconds, scope => 'all');
    # Zeros would be false if a new ARC read its files in another way.
    return if !$files->{count};
    for ([job => $jobs], [file => $files]) {
        my ($name, $scope) = @$_;
        $log->value('controldirreadcount', $scope->{count}, 'count', scope => $name);
        $log->timing('controldirreadtotal', $scope->{total}, scope => $name);
        _keep_slowest($scope->{slow});
        for my $slow (@{ $scope->{slow} }) {
            my $path   = $slow->[1] =~ s/\A<//r;
            my $target = $name eq 'job' ? _job_id($path) : $path;
            $log->timing('controldirreadtiming', $slow->[0], scope => $name, target => $target);
        }
    }
    return;
}

# ARC 6 has job.ID.local, and ARC 7 spells the id in directories: jobs/11e/341/249/869/local.
sub _job_id {
    my ($path) = @_;
    return $1 if $path =~ m{/job\.([^/]+)\.local\z};
    return $path =~ m{.*/jobs/(.+)/local\z} ? $1 =~ tr{/}{}dr : $path;
}

1;
