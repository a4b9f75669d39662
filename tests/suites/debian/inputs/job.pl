use strict;
use warnings;
use threads;
use Data::Dumper;
use List::Util qw(sum);

my %numbers;
while (<>) { push @{ $numbers{ lc $1 } }, $2 if /^\d+ (\w{9,}) (\d+)$/ }
printf "%-20s %10.2f\n", $_, sum(@{ $numbers{$_} }) / @{ $numbers{$_} } for sort keys %numbers;

$Data::Dumper::Sortkeys = 1;
print Dumper({ map { $_ => unpack "H*", pack "w", length } keys %numbers });
print eval { die { code => 7 } } // $@->{code}, "\n";
print $_->join, "\n" for map { threads->create(sub { length join ",", 1 .. shift }, $_ * 9999) } 1 .. 3;
