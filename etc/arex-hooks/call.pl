# Runs the batch command that this program is named after, and records how long it took.
# The command gets the arguments, descriptors, environment and signals that it would have had.

my ($PR_SET_PDEATHSIG, $PR_SET_DUMPABLE, $SIGKILL, $ENOENT) = (1, 4, 9, 2);
my $name = $0 =~ s{.*/}{}sr;
my $real = "$REAL_BIN/$name";

# Undo what scripts.sh, and ARC after it, put in the environment for the sake of this program.
delete $ENV{PERL_BADLANG} if $ENV{PERL_BADLANG} eq '';
$ENV{$_} = $REAL_BIN for grep { $ENV{$_} eq $TIMED_BIN } keys %ENV;
$ENV{_} = $real if $ENV{_} eq $0;

sub become_command {
    exec {$real} $real, @ARGV;
    print STDERR "$real: $!\n";
    exit($! == $ENOENT ? 127 : 126);
}

my ($wrapper, $began) = ($$, clock($MONOTONIC));
my $child = fork // become_command();
if (!$child) {
    # SIGKILL cannot be passed on, so the kernel is asked to send it when the wrapper dies.
    syscall(0 + $PRCTL, $PR_SET_PDEATHSIG, $SIGKILL);
    exit if getppid != $wrapper;
    become_command();
}

my @passed_on = qw(HUP INT QUIT TERM ALRM USR1 USR2);
@SIG{@passed_on} = (sub { kill $_[0], $child if $child }) x @passed_on;
waitpid $child, 0;
my ($status, $signal, $seconds) = ($? >> 8, $? & 127, clock($MONOTONIC) - $began);
undef $child;

my $exit = $signal ? 128 + $signal : $status;
eval {
    # Only the options' names are kept, so that calls group well and say nothing about a user.
    my @options = map {/^(--?[A-Za-z][\w-]{0,30})(?:=|\z)/a} @ARGV;
    splice @options, 16;
    my @params = (command => "@{[ $name, @options ]}", jobid => scalar current_job());
    write_record('lrmscalltiming', $seconds, @params, exit => $exit || '');
};

if ($signal) {
    # Die as the command did, without a core file that would replace the command's.
    @SIG{ @passed_on, 'FPE' } = ('DEFAULT') x (@passed_on + 1);
    syscall(0 + $PRCTL, $PR_SET_DUMPABLE, 0);
    kill $signal, $$;
}
exit $exit;
