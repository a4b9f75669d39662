# Splits a log into each user's sessions, and ranks the steps from one path to the next.
use strict;
use warnings;

my (%sessions, %steps);
while (my $line = <>) {
    my %request = $line =~ /"(\w+)":"?([^",}]*)/g;
    my $own = $sessions{ $request{user} } //= [];
    if (!@$own || $request{time} - $own->[-1][-1]{time} > 600_000) {
        push @$own, [];
    } else {
        $steps{"$own->[-1][-1]{path} $request{path}"}++;
    }
    push @{ $own->[-1] }, \%request;
}
for my $user (sort { $a <=> $b } keys %sessions) {
    for my $session (@{ $sessions{$user} }) {
        my $bytes = 0;
        $bytes += $_->{bytes} for @$session;
        printf "%d %d %s\n", $user, $bytes, join ',', map { $_->{path} =~ s{.*/}{}r } @$session;
    }
}
my @ranked = sort { $steps{$b} <=> $steps{$a} || $a cmp $b } keys %steps;
print "$steps{$_} $_\n" for @ranked[ 0 .. 49 ];
