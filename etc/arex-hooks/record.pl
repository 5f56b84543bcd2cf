# What the hooks in ARC's scripts cannot do in a POSIX shell. It prints nothing.
#
#   record value METRIC SECONDS   a timing that a submit script took itself
#   record start SPAN [JOB]       open one of the scanner's spans; JOB is an id or a control file
#   record stop SPAN              close it, and write its record
#   record done TEXT              close the job's span, if TEXT has gone to the job's lrms_done
#   record begin                  forget the last scanner's spans, and collect
#   record collect                move what job users have written from the pipe to a file
#   record admit                  give a new pipe its size, and let job users write to it

my %METRICS = (
    controldir => 'controldirscantiming',
    pass       => 'jobhandlingtiming',
    job        => 'finishedjobprocessingtiming',
    joblog     => 'logscantiming',
    wholelog   => 'logscantiming',
);
my %SCOPES = (joblog => 'job', wholelog => 'all');
my ($F_SETPIPE_SZ, $PIPE_BYTES, $MAX_COLLECTED_BYTES, $PAGE_BYTES) = (1031, 2**20, 2**21, 4096);

# ARC 6 has job.ID.local. ARC 7 has ID.status, and spells the id in jobs/11e/341/249/869/local.
sub job_id {
    my ($text) = @_;
    return $1 if $text =~ /^(\w+)\z/a || $text =~ /(\w+)\.(?:local|status)\z/a;
    return $text =~ m{.*/jobs/([\w/]+)/local\z}a ? $1 =~ tr{/}{}dr : '';
}

# A span is a file, because the scanners do much of their work in subshells.
sub start {
    my ($span, $job) = @_;
    open my $file, '>', "$CHANNEL/spans/$span" or return;
    print {$file} clock($MONOTONIC), ' ', job_id($job);
}

sub stop {
    my ($span, @params) = @_;
    my ($began) = read_span($span) or return;
    my $job = $span eq 'job' || $span eq 'joblog' ? current_job() : '';
    my $seconds = clock($MONOTONIC) - $began;
    write_record($METRICS{$span}, $seconds, scope => $SCOPES{$span}, jobid => $job, @params);
    unlink "$CHANNEL/spans/$span";
    # The log's last job may be one that the scanner skipped. Later calls are not that job's.
    unlink "$CHANNEL/spans/job" if $span eq 'wholelog';
}

# Every scanner ends its work on a job by writing "EXITCODE MESSAGE" to the job's lrms_done.
sub done {
    return if readlink('/proc/self/fd/1') !~ m{[./]lrms_done\z};
    stop('job', finishstate => $_[0] =~ /^0(?: |\z)/ ? 'completed' : 'failed');
}

sub begin {
    unlink "$CHANNEL/spans/$_" for keys %METRICS;
    without_hanging(\&collect);
}

# The pipe stays closed to job users until A-REX has it, so that none can hold up A-REX's start.
sub admit {
    open_pipe();
    chmod 0622, "$CHANNEL/pipe" or exit 1;
}

# The files outlive A-REX, as the pipe does not. systemdata checks their lines, and removes them.
sub collect {
    my $directory = "$CHANNEL/collected";
    my $pipe = open_pipe();
    opendir my $listing, $directory or exit 1;
    my $waiting = 0;
    $waiting += $PAGE_BYTES + -s "$directory/$_" for grep {/^\d/} readdir $listing;
    return if $waiting > $MAX_COLLECTED_BYTES;

    vec(my $writable = '', fileno $pipe, 1) = 1;
    my $suffix = select(undef, $writable, undef, 0) ? 'records' : 'full';
    # The file is made first, so that nothing is read that has nowhere to go.
    my $name = sprintf '%.6f-%d', clock($REAL_TIME), $$;
    sysopen my $file, "$directory/.$name", $O_NEW_FILE or exit 1;
    chmod 0644, $file;
    my $text = '';
    1 while length $text < $PIPE_BYTES && sysread $pipe, $text, $PIPE_BYTES, length $text;
    if (syswrite $file, $text) { rename "$directory/.$name", "$directory/$name.$suffix" }
    else                       { unlink "$directory/.$name" }
}

# The size is set each time, as any writer can shrink it. An empty pipe takes no memory.
sub open_pipe {
    sysopen my $pipe, "$CHANNEL/pipe", $O_READ_PIPE or exit 1;
    fcntl $pipe, $F_SETPIPE_SZ, int $PIPE_BYTES;
    return $pipe;
}

sub value {
    my ($metric, $seconds) = @_;
    write_record($metric, $seconds, jobid => $script_job) if $seconds =~ s/^(\d+)[.,](\d+)\z/$1.$2/a;
}

my %VERBS = map { ($_ => \&$_) } qw(value start stop done begin collect admit);
my ($verb, @arguments) = @ARGV;
$VERBS{$verb}->(@arguments);
exit 0;
