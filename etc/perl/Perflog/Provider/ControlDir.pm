package Perflog::Provider::ControlDir;

# Times each job and each file that ARC's GMJobsInfo reads, by standing in for its open and opendir.
# A file lasts until the next is opened, and a job until the next job's first file is. Standing in for
# close too would double the cost of the whole hook. Nothing is written until the scan has ended.

use strict;
no warnings;

use Time::HiRes qw(clock_gettime);
use constant MONOTONIC => Time::HiRes::CLOCK_MONOTONIC();

my ($log, $slowest, $now, $total);
# For files and for jobs: the one being read, as its path was given to open, and when that began; how
# many were read; the time that one has to beat to be among the slowest; and the candidates for that.
my ($file, $file_began, $file_count, $file_bar, @slow_files);
my ($job,  $job_began,  $job_count,  $job_bar,  @slow_jobs);

# This must run before GMJobsInfo is compiled.
sub install {
    ($log, $slowest) = @_;
    no strict 'refs';
    *{"GMJobsInfo::$_"} = \&{"_$_"} for qw(open opendir);
    return;
}

sub _open (*;$@) {
    _slow_file() if ($now = clock_gettime(MONOTONIC)) - $file_began > $file_bar;
    $file       = $_[-1];
    $file_began = $now;
    ++$file_count;
    _next_job() if $_[0] eq 'GMJOB_LOCAL';

    package GMJobsInfo;    # Perl looks for a handle's name in the current package.
    no strict 'refs';
    @_ == 2 ? CORE::open($_[0], $_[1]) : CORE::open($_[0], $_[1], @_[2 .. $#_]);
}

sub _opendir (*$) {
    _pause();    # Listing the next directory is not part of the job before it.

    package GMJobsInfo;
    no strict 'refs';
    CORE::opendir($_[0], $_[1]);
}

sub _pause {
    $now = clock_gettime(MONOTONIC);
    _slow_file();
    $file = '';
    _next_job();
}

sub _slow_file {
    $file_bar = _add(\@slow_files, $now - $file_began, $file) // $file_bar if $file;
}

# Ends the job that is being read, and begins the job of the current file.
sub _next_job {
    if ($job) {
        ++$job_count;
        $total += $now - $job_began;
        $job_bar = _add(\@slow_jobs, $now - $job_began, $job) // $job_bar if $now - $job_began > $job_bar;
    }
    $job       = $file;
    $job_began = $now;
}

# Adds a candidate for the slowest. Returns the new time to beat, if there is one.
sub _add {
    my ($slow, $seconds, $path) = @_;
    push @$slow, [$seconds, $path];
    return @$slow > 2 * $slowest ? _keep_slowest($slow) : undef;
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
    _pause();
    $log->timing('controldirreadtiming', $seconds, scope => 'all');
    # Zeros would be false if a new ARC read its files in another way.
    return if !$job_count;
    $log->timing('controldirreadtotal', $total);
    _report(job  => $job_count,  \@slow_jobs);
    _report(file => $file_count, \@slow_files);
    return;
}

sub _report {
    my ($scope, $count, $slow) = @_;
    $log->value('controldirreadcount', $count, 'count', scope => $scope);
    _keep_slowest($slow);
    for my $each (@$slow) {
        my $path   = $each->[1] =~ s/\A<//r;
        my $target = $scope eq 'job' ? _job_id($path) : $path;
        $log->timing('controldirreadtiming', $each->[0], scope => $scope, target => $target);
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
