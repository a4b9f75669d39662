//! The cases: every combination of five axes, with the lesser details drawn from a fixed seed.

use fastrand::Rng;

const SEED: u64 = 1;
const LENGTHS: [usize; 10] = [5, 8, 10, 13, 16, 20, 32, 50, 64, 100];
/// How many elements a bug goes too far.
const EXCESSES: [usize; 4] = [1, 1, 2, 4];

macro_rules! axis {
    ($axis:ident { $($value:ident $name:literal),* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $axis { $($value),* }

        impl $axis {
            pub const ALL: &[Self] = &[$(Self::$value),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$value => $name),* }
            }
        }
    };
}

axis!(Storage { Local "stack array", Alloca "alloca", Global "global", Library "library global" });
axis!(Side { Over "over", Under "under" });
axis!(Verb { Read "read", Write "write" });
axis!(Route { Loop "loop", Index "index", Callee "callee", Call "library call" });
axis!(Element { Char "char", Int "int", Long "long", Double "double", Point "struct point" });

#[derive(Clone, Debug)]
pub struct Case {
    pub number: usize,
    pub storage: Storage,
    pub side: Side,
    pub verb: Verb,
    pub route: Route,
    pub element: Element,
    pub length: usize,
    pub excess: usize,
    /// Other variables, with their addresses taken, are declared on both sides.
    pub has_neighbours: bool,
    /// A global has an initialiser, and an `alloca` is written as a variable-length array.
    pub is_variant: bool,
    /// A global is `static`, and a library's is used by the library instead of the program.
    pub is_private: bool,
    /// Picks the library function.
    pub choice: usize,
}

impl Case {
    pub fn all() -> Vec<Self> {
        let mut random = Rng::with_seed(SEED);
        let sizes = [
            Element::ALL.len(),
            Route::ALL.len(),
            Verb::ALL.len(),
            Side::ALL.len(),
            Storage::ALL.len(),
        ];
        let case = |number: usize| {
            let digit =
                |place: usize| number / sizes[..place].iter().product::<usize>() % sizes[place];
            Self {
                number,
                element: Element::ALL[digit(0)],
                route: Route::ALL[digit(1)],
                verb: Verb::ALL[digit(2)],
                side: Side::ALL[digit(3)],
                storage: Storage::ALL[digit(4)],
                length: LENGTHS[random.u8(..LENGTHS.len() as u8) as usize],
                excess: EXCESSES[random.u8(..EXCESSES.len() as u8) as usize],
                has_neighbours: random.bool(),
                is_variant: random.bool(),
                is_private: random.bool(),
                choice: random.u8(..).into(),
            }
        };
        (0..sizes.iter().product()).map(case).collect()
    }

    /// The first index that the bug touches, and the one after its last.
    pub fn bad_span(&self) -> [isize; 2] {
        let (length, excess) = (self.length as isize, self.excess as isize);
        match self.side {
            Side::Over => [0, length + excess],
            Side::Under => [-excess, length],
        }
    }

    /// Its value on each axis.
    pub fn labels(&self) -> [&'static str; 5] {
        [
            self.storage.name(),
            self.side.name(),
            self.verb.name(),
            self.route.name(),
            self.element.name(),
        ]
    }
}
