//! Invents text and data from a fixed seed.

use std::io::{self, Write};

use fastrand::Rng;

const VOCABULARY_SIZE: usize = 20_000;

pub struct Author {
    random: Rng,
    vocabulary: Vec<String>,
    clock: u64,
}

impl Author {
    pub fn new() -> Self {
        let mut random = Rng::with_seed(1);
        let mut invent_word = || (0..random.u8(2..10)).map(|_| random.lowercase()).collect();
        let vocabulary = (0..VOCABULARY_SIZE).map(|_| invent_word()).collect();
        Self {
            random,
            vocabulary,
            clock: 1_700_000_000_000,
        }
    }

    /// A number below `limit`. Small ones are the most common, as with words in a language.
    pub fn rank(&mut self, limit: usize) -> usize {
        let ceiling = limit >> self.random.u32(0..limit.ilog2());
        self.random.usize(0..ceiling)
    }

    fn word(&mut self) -> &str {
        let rank = self.rank(VOCABULARY_SIZE);
        &self.vocabulary[rank]
    }

    fn tick(&mut self) -> u64 {
        self.clock += self.random.u64(0..200);
        self.clock
    }

    pub fn sentence(&mut self, out: &mut impl Write) -> io::Result<()> {
        for _ in 0..self.random.u8(3..20) {
            write!(out, "{} ", self.word())?;
        }
        writeln!(out, "{}.", self.word())
    }

    pub fn log_line(&mut self, out: &mut impl Write) -> io::Result<()> {
        write!(
            out,
            r#"{{"time":{},"user":{},"#,
            self.tick(),
            self.rank(50_000)
        )?;
        write!(out, r#""path":"/api/v2/{}","#, self.word())?;
        let status = [200, 200, 304, 404, 302, 403, 500, 503][self.rank(8)];
        writeln!(out, r#""status":{status},"bytes":{}}}"#, self.rank(1 << 20))
    }

    pub fn record(&mut self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&self.tick().to_le_bytes())?;
        out.write_all(&(self.rank(4096) as u32).to_le_bytes())?;
        out.write_all(&self.random.f32().to_le_bytes())?;
        write!(out, "{:\0<16}", self.word())
    }
}
