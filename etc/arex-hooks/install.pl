# Builds the directory that A-REX is given as ARC_LOCATION. arc-arex.sh runs this at each start.
#
# That directory mirrors ARC's own with symbolic links. Four names in its share/arc are ours: the
# provider, and the three files of common functions that the batch scripts load. Each puts
# ARC_LOCATION back, and then loads ARC's file. Everything of ours is copied into the mirror, so a
# running A-REX does not notice when this package is upgraded or removed.
use strict;
use warnings;

use Config;
use Fcntl qw(O_APPEND O_CREAT O_EXCL O_NOFOLLOW O_NONBLOCK O_RDWR O_WRONLY);
use File::Basename qw(dirname);
use File::Find qw(find);
use File::Path qw(make_path);
use Getopt::Long qw(GetOptions);
use POSIX qw(_exit mkfifo setuid);

# For each back end: the option that names its commands' directory, and the commands to time.
# systemdata/probes/jobusers.py takes calls of these commands alone.
my @PBS = qw(pbs_bin_path qsub qdel qstat qmgr pbsnodes);
my %BACK_ENDS = (
    slurm  => [qw(slurm_bin_path sbatch scancel squeue sacct scontrol sinfo)],
    condor => [qw(condor_bin_path condor_submit condor_rm condor_q condor_history condor_config_val)],
    pbs    => \@PBS,
    pbspro => \@PBS,
    lsf    => [qw(lsf_bin_path bsub bkill bjobs bparams)],
    sge    => [qw(sge_bin_path qsub qdel qstat qacct qconf)],
    ll     => [qw(ll_bin_path llsubmit llcancel llq llclass)],
);

# The numbers of clock_gettime and prctl. Perl's modules would double what a timed call costs.
my %SYSTEM_CALLS = (
    x86_64      => [228, 157],
    aarch64     => [113, 167],
    riscv64     => [113, 167],
    powerpc64le => [246, 171],
    ppc64le     => [246, 171],
);

$SIG{__DIE__} = sub { die "arc-perflog: $_[0]" };
my @OPTIONS = qw(arc config user trial-uid perflogdir mirror channel scripts provider);
GetOptions(\my %option, 'slowest:s', map {"$_=s"} @OPTIONS) or exit 2;
my ($mirror, $channel) = @option{qw(mirror channel)};
my ($source, $hooks) = (dirname($0), "$mirror/perflog");
# An A-REX that is restarted by one of its own helpers inherits the mirror as ARC_LOCATION.
my $arc = readlink("$option{arc}/perflog/arc") // $option{arc};
my %lrms = read_block($option{config}, 'lrms');
my $lrms = lc((split ' ', $lrms{lrms} // '')[0] // '');

umask 022;
make_path($hooks, "$mirror/share/arc");
put_link("$hooks/arc", $arc);
check_that_users_can_run_programs();

my %ours = (script_hooks(), provider_hook());
link_entries($arc,             $mirror,             qw(share perflog));
link_entries("$arc/share",     "$mirror/share",     'arc');
link_entries("$arc/share/arc", "$mirror/share/arc", keys %ours);
put_file("$mirror/share/arc/$_", $ours{$_}, 0755) for keys %ours;

# Every job's submit script will run from the mirror as the job's user, and fail if it cannot.
sub check_that_users_can_run_programs {
    my ($trial, $uid) = ("$hooks/can-run", $option{'trial-uid'});
    put_file($trial, "#!/bin/sh\n", 0755);
    my $child = fork // die "cannot fork: $!\n";
    if (!$child) {
        no warnings 'exec';
        if ($> == 0) {
            $( = $) = "$uid $uid";
            setuid($uid) or _exit(1);
        }
        exec {$trial} $trial or _exit(1);
    }
    waitpid $child, 0;
    die "job users cannot run programs in $hooks; is it mounted noexec, or closed to them?\n" if $?;
}

# Returns the files that stand in for ARC's common functions, by name.
sub script_hooks {
    my %settings = (arc => $arc, hooks => $hooks, lrms => '');
    unlink "$channel/pipe";    # A user may still hold the last A-REX's pipe.
    if ($option{scripts} ne 'no' && $BACK_ENDS{$lrms}) {
        my ($bin_option, @commands) = @{ $BACK_ENDS{$lrms} };
        # If this fails, the scripts are left alone and the provider is still timed.
        eval {
            install_programs(find_commands($bin_option, $commands[0]), @commands);
            make_channel();
            %settings = (%settings, lrms => $lrms, bin_option => $bin_option);
        } or warn $@;
    }
    put_file("$hooks/$_", slurp("$source/$_")) for qw(scripts.sh submit.sh scan.sh);
    # ARC's scanners do not quote the directory's name, so they are given one that needs no quotes.
    put_link("$hooks/perflogdir", $option{perflogdir});
    # ARC's submit scripts append their timings here, and submit.sh has taken them by then.
    make_path("$hooks/discard");
    put_link("$hooks/discard/submission.perflog", '/dev/null');

    my $settings = join '', map { "_perflog_$_=" . shell_quote($settings{$_}) . "\n" } sort keys %settings;
    my $load = qq{. "\$_perflog_hooks/scripts.sh"\n};
    return map { ("${_}_common.sh" => "_perflog_role=$_\n$settings$load") } qw(submit cancel scan);
}

# Returns the file that stands in for ARC's information provider, by name.
sub provider_hook {
    my $modules = "$source/../perl";
    return if $option{provider} eq 'no';
    my $copy = sub {
        my $target = "$hooks/perl" . substr($_, length $modules);
        -d $_ ? make_path($target) : put_file($target, slurp($_));
    };
    find({ wanted => $copy, no_chdir => 1 }, $modules);
    # In the provider, the hook would fail in silence and still look installed.
    my @trial = map {"-m$_"} qw(Perflog::Logger Perflog::Provider::Commands Perflog::Provider::ControlDir);
    if (system('/usr/bin/perl', "-I$hooks/perl", @trial, '-e', 'require 5.020')) {
        warn "arc-perflog: the provider is not timed; that needs Perl 5.20 and its core modules\n";
        return;
    }
    my %common = read_block($option{config}, 'common');
    my @command = (
        '/usr/bin/env', "ARC_LOCATION=$arc", "PERFLOG_INFOSYS_DIR=$option{perflogdir}",
        'PERFLOG_INFOSYS_HOST=' . ($common{hostname} // ''),
        'PERFLOG_INFOSYS_SLOWEST=' . ($option{slowest} // ''),
        '/usr/bin/perl', "-I$hooks/perl", '-MPerflog::Provider', "$arc/share/arc/CEinfo.pl",
    );
    return ('CEinfo.pl' => "#!/bin/sh\nexec @{[ map { shell_quote($_) } @command ]} \"\$@\"\n");
}

# The directory of the batch system's commands. Grid Engine's option has no default, and in ARC 7.2
# neither have LSF's and LoadLeveler's.
sub find_commands {
    my ($bin_option, $submit) = @_;
    my @places = $lrms{$bin_option} || $ENV{ uc $bin_option } || split /:/, $ENV{PATH};
    my ($found) = grep { m{^/} && -x "$_/$submit" } @places;
    return $found // die "there is no $submit in @places; set $bin_option in [lrms]\n";
}

sub install_programs {
    my ($real_bin, @commands) = @_;
    my ($machine) = $Config{archname} =~ /^(\w+)/;
    my $numbers = $SYSTEM_CALLS{$machine} or die "cannot time batch commands on $machine\n";
    my %settings = (
        LRMS          => $lrms,
        REAL_BIN      => $real_bin,
        TIMED_BIN     => "$hooks/bin",
        PERFLOGDIR    => $option{perflogdir},
        CHANNEL       => $channel,
        CLOCK_GETTIME => $numbers->[0],
        PRCTL         => $numbers->[1],
        O_APPEND_FILE => O_WRONLY | O_NONBLOCK | O_APPEND | O_CREAT | O_NOFOLLOW,
        O_NEW_FILE    => O_WRONLY | O_CREAT | O_EXCL,
        O_WRITE_PIPE  => O_WRONLY | O_NONBLOCK,
        O_READ_PIPE   => O_RDWR | O_NONBLOCK,
    );
    # With -t, Perl ignores PERL5OPT and PERL5LIB. With -X, it prints no warning.
    my $head = "#!/usr/bin/perl -tX\n";
    $head .= "my \$$_ = \"\Q$settings{$_}\E\";\n" for sort keys %settings;
    $head .= slurp("$source/writing.pl");
    put_file("$hooks/$_", $head . slurp("$source/$_.pl"), 0755) for qw(call record);

    # A site's own scripts may look for any other command of the batch system here.
    make_path("$hooks/bin");
    link_entries($real_bin, "$hooks/bin", @commands);
    # ARC tests whether some commands are there, so a missing one must look missing.
    put_link("$hooks/bin/$_", -x "$real_bin/$_" ? '../call' : "$real_bin/$_") for @commands;
}

# Only A-REX's user may read the pipe, or what was collected from it. `record admit` lets all write.
sub make_channel {
    my $uid = getpwnam($option{user}) // die "there is no user $option{user}\n";
    make_path($channel, "$channel/collected", "$channel/spans");
    mkfifo("$channel/pipe", 0600) or die "cannot make $channel/pipe: $!\n";
    my %modes = (pipe => 0600, collected => 0700, spans => 0700);
    for my $name (keys %modes) {
        chown($uid, -1, "$channel/$name") && chmod($modes{$name}, "$channel/$name")
            or die "cannot give $channel/$name to $option{user}: $!\n";
    }
    put_link("$channel/record", "$hooks/record");
}

# One block's options. ARC's parser has written the file, with one `name=value` on a line.
sub read_block {
    my ($path, $block) = @_;
    my ($text) = slurp($path) =~ /.*^\[\Q$block\E\]\n(.*?)(?=^\[|\z)/ms;
    return ($text // '') =~ /^(\w+)=(.*)$/mg;
}

sub link_entries {
    my ($from, $to, @except) = @_;
    my %skipped = map { ($_ => 1) } '.', '..', @except;
    opendir my $directory, $from or die "cannot read $from: $!\n";
    put_link("$to/$_", "$from/$_") for grep { !$skipped{$_} } readdir $directory;
}

# Links and files are renamed into place. So a script that is still running never misses one, and
# nothing is ever written through a link to a file of ARC's. A failed start may have left the
# temporary name behind, since in a container each start can have the same process id.
sub put_link {
    my ($path, $target) = @_;
    return if (readlink($path) // '') eq $target;
    unlink "$path.$$";
    symlink($target, "$path.$$") && rename("$path.$$", $path) or die "cannot make $path: $!\n";
}

sub put_file {
    my ($path, $text, $mode) = @_;
    my $file;
    unlink "$path.$$";
    sysopen($file, "$path.$$", O_WRONLY | O_CREAT | O_EXCL, $mode // 0644)
        && print({$file} $text) && close($file) && rename("$path.$$", $path)
        or die "cannot write $path: $!\n";
}

sub slurp {
    my ($path) = @_;
    open my $file, '<', $path or die "cannot read $path: $!\n";
    local $/;
    return <$file>;
}

sub shell_quote {
    return "'" . $_[0] =~ s/'/'\\''/gr . "'";
}
