package Perflog::Logger;

# Appends records to SYSTEM.perflog, with core modules only. It never dies, warns or prints, and it
# leaves $!, $?, $@ and $. as they were.
#
#   my $log = Perflog::Logger->new(directory => $directory, system => 'infosys');
#   $log->timing('infosysphase', 0.25, phase => 'HostInfo');

use strict;
no warnings;    # The host program may run under -w, and its log must not gain a line.

use Fcntl qw(O_APPEND O_CREAT O_EXCL O_NOCTTY O_NOFOLLOW O_NONBLOCK O_RDONLY O_RDWR SEEK_END);
use Time::HiRes ();

my %IS_UNIT  = map { ($_ => 1) } qw(s B B/s count ratio);
my $MAX_LINE = 256 * 1024;
# Do not follow a link, wait for a FIFO's other end, or take a terminal.
my $CAUTIOUS = O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;

# Takes directory and system, and optionally subsystem and host.
sub new {
    my ($class, %given) = @_;
    local $!;
    my $host    = $given{host} || _first_line('/proc/sys/kernel/hostname');
    my $version = _first_line("$given{directory}/arc-version");
    my @origin  = ($host, $version, @given{qw(system subsystem)}, undef);
    return bless {
        directory => $given{directory},
        path      => "$given{directory}/$given{system}.perflog",
        origin    => join(', ', map { _field($_) } @origin),
        lost      => {},
    }, $class;
}

# METRIC, SECONDS, KEY => VALUE...
sub timing {
    my ($self, $metric, $seconds, @params) = @_;
    return $self->value($metric, $seconds, 's', @params);
}

# METRIC, NUMBER, UNIT, KEY => VALUE... An undefined VALUE is left out. A record that cannot be
# written is counted, and the count follows the next one that can.
sub value {
    my ($self, @record) = @_;
    local ($!, $.);    # sysseek changes the handle that Perl names in the host's warnings.
    local $SIG{XFSZ} = 'IGNORE';
    my $lost = $self->{lost};
    if (my $reason = $self->_write(@record)) {
        $lost->{$reason}++;
        return;
    }
    for my $reason (sort keys %$lost) {
        return if $self->_write('recordslost', $lost->{$reason}, 'count', reason => $reason);
        delete $lost->{$reason};
    }
    return;
}

# Returns nothing, or the reason why the record is lost.
sub _write {
    my ($self, @record) = @_;
    my $line = $self->_line(@record) // return 'invalid';
    my $file = $self->_open          // return 'unwritable';
    # The last writer may have been cut short, and may have ended since.
    my $last = "\n";
    sysread $file, $last, 1 if sysseek $file, -1, SEEK_END;
    $line = "%torn\n$line" if $last ne "\n";
    return syswrite($file, $line) == length $line ? () : 'shortwrite';
}

# The file is opened for each record, so that a rotation is always followed. Root appends to a fixed
# name here, so whoever else could put a link under that name would have root.
sub _open {
    my ($directory, $path) = @{ $_[0] }{qw(directory path)};
    chmod 0750, $directory if mkdir $directory, 0750;
    return if -l $directory && (lstat _)[4] != 0 && (lstat _)[4] != $>;
    my ($mode, $owner) = (stat $directory)[2, 4];
    return if !defined $mode || $mode & 022;

    my ($file, $flags) = (undef, O_RDWR | O_APPEND | $CAUTIOUS);
    if (sysopen $file, $path, $flags | O_CREAT | O_EXCL, 0600) {
        # A file of root's would shut out an A-REX that runs as the directory's owner.
        chown $owner, -1, $file if $> == 0;
        chmod 0640, $file;
        binmode $file;
        return $file;
    }
    return _open_regular($path, $flags);
}

sub _open_regular {
    my ($path, $flags) = @_;
    # Looking first, as merely opening a device or a FIFO has effects.
    return if !(lstat $path && -f _);
    sysopen my $file, $path, $flags or return;
    binmode $file;    # PERL_UNICODE or PERLIO may have added a layer, and sysread dies on :utf8.
    return -f $file && (stat _)[3] == 1 ? $file : undef;
}

sub _first_line {
    my $file = _open_regular($_[0], O_RDONLY | $CAUTIOUS) or return '';
    sysread $file, my $text, 100;
    return $text =~ /\A\s*(.*\S)/a ? $1 : '';
}

sub _line {
    my ($self, $metric, $value, $unit, @params) = @_;
    return if !length $metric || !$IS_UNIT{$unit};
    my $number = _number($value, $unit) // return;
    my @pairs;
    while (my ($key, $text) = splice @params, 0, 2) {
        push @pairs, (_escape($key) =~ s/=/%3D/gr) . '=' . _escape($text) if defined $text;
    }
    my ($seconds, $microseconds) = Time::HiRes::gettimeofday();
    my @utc  = gmtime $seconds;
    my $line = sprintf "%d-%02d-%02dT%02d:%02d:%02d.%06dZ, %s, %s, %s, %s %s\n",
        $utc[5] + 1900, $utc[4] + 1, @utc[3, 2, 1, 0], $microseconds,
        $self->{origin}, _field($metric), join(';', @pairs) || '-', $number, $unit;
    return length $line <= $MAX_LINE ? $line : undef;
}

# Seconds to the nanosecond, and anything else in the fewest digits that keep its value.
sub _number {
    my ($value, $unit) = @_;
    return if $value !~ /\A[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?\z/ai || $value - $value != 0;
    return sprintf '%.9f', $value if $unit eq 's';
    return sprintf '%.0f', $value + 0 || 0 if $value == int $value && abs $value < 2**64;
    return (grep { $_ == $value } map { sprintf '%.*g', $_, $value } 15 .. 17)[0];
}

sub _field {
    my ($text) = @_;
    return $text eq '-' ? '%2D' : length $text ? _escape($text) : '-';
}

# Takes characters, or bytes that are UTF-8, and returns bytes.
sub _escape {
    my $text = "$_[0]";
    utf8::is_utf8($text) or utf8::decode($text) or $text =~ s/[^\0-\x7f]/\x{fffd}/g;
    $text =~ s/[^\0-\x{d7ff}\x{e000}-\x{10ffff}]/\x{fffd}/g;
    utf8::encode($text);
    # The last two are U+0080 to U+009F, and U+2028 and U+2029.
    $text =~ s{([%,;\0-\x1f\x7f]|\A | \z|\xc2[\x80-\x9f]|\xe2\x80[\xa8\xa9])}
              {join '', map { sprintf '%%%02X', $_ } unpack 'C*', $1}ge;
    return $text;
}

1;
