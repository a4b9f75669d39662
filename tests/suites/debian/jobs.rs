//! The programs and their jobs.

/// A Bash script that names `program` by its file name. It runs beside the files `table` and
/// `text`; `$INPUTS` and `$CASES` are folders of this crate.
pub struct Job {
    pub package: &'static str,
    pub program: &'static str,
    pub script: &'static str,
}

impl Job {
    pub fn name(&self) -> &'static str {
        self.program
            .rsplit_once('/')
            .map_or(self.program, |(_, name)| name)
    }
}

const fn job(package: &'static str, program: &'static str, script: &'static str) -> Job {
    Job {
        package,
        program,
        script,
    }
}

/// The slowest come first, so that they do not run alone at the end.
#[rustfmt::skip]
pub const JOBS: &[Job] = &[
    job("gcc", "cc1", r#"gcc -E -D_GNU_SOURCE -I"$CASES/include" "$CASES/code/control_flow.c" > a.i
        cc1 -quiet -O2 -g -fpreprocessed a.i -o -"#),
    job("g++", "cc1plus", r#"g++ -E -I"$CASES/include" "$CASES/heap/new_delete.cpp" > a.ii
        cc1plus -quiet -O2 -fpreprocessed a.ii -o -"#),
    job("gdb", "/usr/bin/gdb", r#"gcc -g -no-pie -D_GNU_SOURCE -I"$CASES/include" "$CASES/heap/stacks.c"
        gdb -nx -batch --data-directory=/usr/share/gdb -ex 'set print address off' -ex 'break peek' \
            -ex 'run access_stack ok' -ex backtrace -ex 'print scenarios[0].name' -ex 'print nonsense' \
            -ex 'ptype struct sigaction' -ex 'disassemble main' -ex finish -ex 'python print(6 * 7)' a.out"#),
    job("python3.11", "/usr/bin/python3.11", r#"python3.11 "$INPUTS/job.py"
        PYTHONMALLOC=malloc python3.11 "$INPUTS/job.py""#),
    job("perl", "/usr/bin/perl", r#"perl "$INPUTS/job.pl" table"#),
    job("bash", "/bin/bash", r#"bash "$INPUTS/job.sh" < text"#),
    job("git", "/usr/bin/git", r#"export GIT_AUTHOR_DATE='@1 +0000' GIT_COMMITTER_DATE='@1 +0000'
        git init -q -b main; git config user.name test; git config user.email test@example.invalid
        git add text table; git commit -qm first; git checkout -qb side
        sed -i 1,200s/the/THE/ text; git commit -qam side; git checkout -q main
        sed -i '500,$s/you/YOU/' text; git commit -qam main; git merge -q --no-edit side
        git gc -q --aggressive; git fsck; git log --graph -p --word-diff; git blame text; git grep -c free"#),
    job("cmake", "/usr/bin/cmake", r#"ln -sfn /usr/share ../share
        cmake -P "$INPUTS/job.cmake"; cmake -E sha256sum table"#),
    job("ripgrep", "/usr/bin/rg", r"rg -j4 -c '\bstruct\s+\w+' /usr/include/linux | sort; rg -iw 'licen[cs]e' table"),
    job("fd-find", "/usr/bin/fdfind", "fdfind -j4 -e h '^[a-m]' /usr/include/linux | sort"),
    job("sqlite3", "/usr/bin/sqlite3", r#"sqlite3 db 'create table t(id integer, word, n integer)' '.separator " "' \
        '.import table t' 'create index by_word on t(word)' '.mode box' \
        'select word, count(*), sum(n) from t group by word order by 2 desc, 1 limit 50'"#),
    job("lua5.4", "/usr/bin/lua5.4", r#"lua5.4 -e 'local words = {}
        for line in io.lines("table") do words[#words + 1] = line:match("%a+"):upper() end
        table.sort(words)
        local each = coroutine.wrap(function() for i = 1, #words, 999 do coroutine.yield(words[i]) end end)
        for word in each do print(pcall(error, word)) end'"#),
    job("jq", "/usr/bin/jq", r#"head -20000 table | jq -Rn '[inputs | split(" ")] | group_by(.[1]) | map({(.[0][1]): length}) | add'"#),
    job("gawk", "/usr/bin/gawk", "gawk '{ sum[tolower($2)] += $3 } END { n = asorti(sum, w); while (n) print w[n], sum[w[n--]] }' table"),
    job("dash", "/bin/dash", r#"dash -c 'while read -r a b; do case $a in [A-Z]*) echo "${b%% *} $((${#b} * 3))";; esac; done' < text"#),
    job("bc", "/usr/bin/bc", "echo 'scale = 400; 4 * a(1); 2 ^ 2000' | bc -l"),
    job("m4", "/usr/bin/m4", "m4 <<< 'changequote([,])define(f, [ifelse(eval($1 < 2), 1, $1, [eval(f(decr($1)) + f(eval($1 - 2)))])])f(17)'"),
    job("make", "/usr/bin/make", r"printf 'all: $(addsuffix .n,a b c)\n%%.n:\n\twc -l table > $@\n' > Makefile; make -sj3; make; cat *.n"),
    job("ninja-build", "/usr/bin/ninja", r"printf 'rule s\n command = sort $in > $out\nbuild a: s text\nbuild b: s a\n' > build.ninja
        ninja; ninja; ninja -t commands; cat b"),
    job("binutils", "/usr/bin/as", r#"gcc -S -O2 -g -D_GNU_SOURCE -I"$CASES/include" "$CASES/heap/bounds.c"; as bounds.s -o a.o; cat a.o"#),
    job("binutils", "/usr/bin/ld.gold", "gcc -c -xc - -o a.o <<< 'int puts(const char *); int f(void) { return puts(\"x\"); }'
        ld.gold -shared --threads --build-id a.o -o a.so; cat a.so"),
    job("binutils", "/usr/bin/objdump", "objdump -d /bin/ls"),
    job("binutils", "/usr/bin/readelf", "readelf --all --debug-dump=frames-interp /bin/ls"),
    job("openssl", "/usr/bin/openssl", "openssl dgst -sha3-256 table; openssl enc -aes-128-ctr -K $(printf %032d 1) -iv $(printf %032d 2) -a -in text"),
    job("xz-utils", "/usr/bin/xz", "xz -1 -T4 --block-size=256KiB < table | tee a.xz; xz -d < a.xz"),
    job("zstd", "/usr/bin/zstd", "zstd -9 -T4 < table | tee a.zst; zstd -d < a.zst"),
    job("pigz", "/usr/bin/pigz", "pigz -n -p4 < table | tee a.gz; pigz -d < a.gz"),
    job("gzip", "/bin/gzip", "gzip -n < table | tee a.gz; gzip -d < a.gz"),
    job("bzip2", "/bin/bzip2", "bzip2 < table | tee a.bz2; bzip2 -d < a.bz2"),
    job("tar", "/bin/tar", "tar --sort=name -C /usr/include -czf a.tgz linux; tar -xvf a.tgz; tar -df a.tgz"),
    job("grep", "/bin/grep", r"grep -Ein '(free|soft)\w* [0-9]*(.)\2$' table; grep -rFc ioctl /usr/include/linux"),
    job("sed", "/bin/sed", r"sed -E 's/(\w+) (\w+)/\U\2\E \1/; /7$/d; N; y/abc/xyz/' text; sed -n '/free/{s/ /,/g;p}' table"),
    job("findutils", "/usr/bin/find", r"find /usr/include/linux -regex '.*/[a-f][^/]*' -size +2k -printf '%p %s %m\n'"),
    job("diffutils", "/usr/bin/diff", "sed /free/d table > changed; diff table changed || test $? = 1"),
    job("coreutils", "/usr/bin/sort", "sort --parallel=4 -k2,2f -k3n table; sort -S 200K -T . -u -k2,2 table"),
    job("coreutils", "/bin/ls", "ls -lRS /usr/include/linux; ls -Cv --color=always /usr/include/linux"),
    job("coreutils", "/bin/cp", "cp -a /usr/include/linux copy; diff -r /usr/include/linux copy; cp -v table again"),
    job("coreutils", "/usr/bin/du", "du -ab /usr/include/linux"),
    job("coreutils", "/usr/bin/wc", "wc table text; wc -l table; wc -mL text"),
    job("coreutils", "/usr/bin/cksum", "for a in crc sha256 blake2b sm3; do cksum -a $a table; done"),
    job("coreutils", "/usr/bin/tr", "tr -cs '[:alpha:]' '\\n' < table"),
    job("coreutils", "/usr/bin/od", "od -tx2z -tfL text"),
    job("coreutils", "/usr/bin/factor", "cut -d' ' -f3 table | factor; factor 18446744073709551617"),
    job("coreutils", "/bin/date", "date -d '2024-02-29 12:00 +1 year last friday' '+%c %G-W%V %s'"),
];
