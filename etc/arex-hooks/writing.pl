# What call.pl and record.pl share. install.pl joins it to each, below the settings in capitals.
# These programs load no module, because they start for every call to the batch system.

my ($REAL_TIME, $MONOTONIC) = (0, 1);

# scripts.sh names the script's role, and for submit and cancel its job.
my ($role, $script_job) = (delete $ENV{_PERFLOG_CALLER}) =~ /^(submit|cancel|scan) (\w{1,100})?/a;

sub clock {
    my $time = "\0" x 16;
    syscall(0 + $CLOCK_GETTIME, $_[0], $time);
    my ($seconds, $nanoseconds) = unpack 'q2', $time;
    return $seconds + $nanoseconds / 1e9;
}

# The start and the job of a span that the scanner has open, or nothing.
sub read_span {
    open my $file, '<', "$CHANNEL/spans/$_[0]" or return;
    return split ' ', <$file>;
}

# The job that the calling script is working on.
sub current_job {
    return $role eq 'scan' ? (read_span('job'))[1] : $script_job;
}

# Run CODE in a child, and wait for it for at most a second. A writer that sleeps in splice(2) holds
# the pipe's lock, and everyone else then waits for it, even with O_NONBLOCK and through SIGKILL.
sub without_hanging {
    my ($code) = @_;
    pipe my $ended, my $running or return;
    my $child = fork // return;
    if (!$child) {
        close $_ for *STDIN, *STDOUT, *STDERR;    # The caller may be waiting for these to close.
        $code->();
        exit 0;
    }
    close $running;
    vec(my $readable = '', fileno $ended, 1) = 1;
    waitpid $child, 0 if select($readable, undef, undef, 1) > 0;
}

# METRIC SECONDS [KEY VALUE]... No value needs escaping, and an empty one is left out.
sub write_record {
    my ($metric, $seconds, @pairs) = @_;
    return if !$role;
    my $params = "lrms=$LRMS";
    while (my ($key, $value) = splice @pairs, 0, 2) {
        $params .= ";$key=$value" if length $value;
    }
    my $now = clock($REAL_TIME);
    my @utc = gmtime $now;
    my $line = sprintf "%d-%02d-%02dT%02d:%02d:%02d.%06dZ, -, -, backends, %s, -, %s, %s, %.9f s\n",
        $utc[5] + 1900, $utc[4] + 1, @utc[3, 2, 1, 0], ($now - int $now) * 1e6,
        "$role-$LRMS-job", $metric, $params, $seconds;

    local @SIG{qw(PIPE XFSZ)} = ('IGNORE') x 2;
    if ($role eq 'scan') {
        sysopen my $file, "$PERFLOGDIR/backends.perflog", $O_APPEND_FILE, 0640 or return;
        syswrite $file, $line if -f $file && (stat _)[3] == 1;
    }
    else {
        without_hanging(sub {
            sysopen my $pipe, "$CHANNEL/pipe", $O_WRITE_PIPE or return;
            # The first newline ends whatever another user has left unfinished in the pipe.
            syswrite $pipe, "\n$line";
        });
    }
}

