//! Checks the encoder and the descriptions against capstone's own reading of each word.

use fastrand::Rng;

use super::decode::describe;
use super::disassembler::{named_registers, text};
use super::emitter::Emitter;
use super::encode::{self, Indexing, Predicate, Transfer};
use super::gather::Gather;
use super::word::*;
use super::{branches, memory};
use crate::buffer::{FixupKind, Target};
use crate::{AccessForm, Address, Extension, Flow, Operand, Operation, RegisterSet};

const ROUNDS: usize = 200_000;

fn operation(word: Word) -> Operation {
    describe(word, Address(0)).unwrap().operation
}

/// As capstone prints an immediate.
fn number(text: &str) -> i64 {
    let digits = text.trim_start_matches(['#', '-']);
    let size = match digits.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => digits.parse(),
    };
    (size.unwrap() as i64).wrapping_mul(if text.contains('-') { -1 } else { 1 })
}

#[test]
fn each_form_reads_back() {
    let (p, q) = (Predicate(15), Predicate(3));
    let signed = Extension::Signed(32);
    #[rustfmt::skip]
    let forms = [
        (Some(encode::NOP), "nop"),
        (Some(encode::RETURN), "ret"),
        (Some(encode::CALL_LANDING), "bti c"),
        (Some(encode::JUMP_LANDING), "bti j"),
        (encode::add_immediate(SP, x(1), -0x5000), "sub sp, x1, #5, lsl #12"),
        (encode::add_index(x(1), SP, x(2), signed, 8), "add x1, sp, w2, sxtw #3"),
        (Some(encode::subtract(x(1), x(2), x(3))), "sub x1, x2, x3"),
        (Some(encode::and_not(x(1), x(2), x(3))), "bic x1, x2, x3"),
        (Some(encode::multiply_add(x(1), x(2), x(3), Some(x(4)))), "madd x1, x2, x3, x4"),
        (Some(encode::multiply_add(x(1), x(2), x(3), None)), "mul x1, x2, x3"),
        (encode::set(x(1), -8), "mov x1, #-8"),
        (Some(encode::insert(x(1), 1, 7)), "movk x1, #7, lsl #16"),
        (Some(encode::low_byte(x(1), x(2))), "uxtb w1, w2"),
        (Some(encode::repeat_low_half(x(1))), "bfi x1, x1, #0x20, #0x20"),
        (Transfer::load_byte(x(1)).indexed(x(2), x(3), signed), "ldrb w1, [x2, w3, sxtw]"),
        (Transfer::store(None).at(SP, -8), "stur xzr, [sp, #-8]"),
        (encode::pair(false, [x(1), x(2)], Indexing::Before, -16), "stp x1, x2, [sp, #-0x10]!"),
        (encode::pair(true, [x(1), x(2)], Indexing::After, 16), "ldp x1, x2, [sp], #0x10"),
        (Some(encode::jump_through(IP0)), "br x16"),
        (Some(encode::call_through(IP0)), "blr x16"),
        (Some(branches::skip_unless(encode::jump_if_zero(x(1)))), "cbnz x1, #8"),
        (Some(branches::skip_unless(encode::jump_if_negative(x(1)))), "tbz x1, #0x3f, #8"),
        (Some(encode::jump_unless_zero(x(1))), "cbnz x1, #0"),
        (Some(encode::jump_unless_bit(x(1), 4)), "tbz w1, #4, #0"),
        (Transfer::load_word(x(1)).at(x(2), 36), "ldr w1, [x2, #0x24]"),
        (Some(encode::shift_left(x(1), x(2), x(3))), "lsl x1, x2, x3"),
        (Some(encode::strip_signature(x(1))), "xpacd x1"),
        (Some(encode::line_size_log(x(1))), "mrs x1, dczid_el0"),
        (Some(encode::store_vector(9, x(1))), "str z9, [x1]"),
        (Some(encode::count_doublewords(x(1))), "cntd x1"),
        (Some(encode::store_predicate(p)), "str p15, [sp]"),
        (Some(encode::load_predicate(p)), "ldr p15, [sp]"),
        (Some(encode::all_true(p, 2)), "ptrue p15.s"),
        (Some(encode::count_active(x(1), q, 1)), "cntp x1, p3, p3.h"),
        (Some(encode::keep_before_first(p, q)), "brkb p15.b, p15/z, p3.b"),
    ];
    for (word, expected) in forms {
        assert_eq!(word.and_then(text).as_deref(), Some(expected));
    }
}

#[test]
fn an_immediate_is_exact_or_refused() {
    let mut random = Rng::with_seed(1);
    for _ in 0..ROUNDS / 10 {
        let (to, base) = (x(random.u8(..31)), x(random.u8(..32)));
        let amount = random.i32(..) >> random.u32(6..32) << random.u32(..7);
        let (value, size) = (Operand::at(base, amount), amount.unsigned_abs());

        let sum = encode::add_immediate(to, base, amount.into());
        assert_eq!(
            sum.is_some(),
            size < 1 << 12 || size < 1 << 24 && size % 4096 == 0
        );
        sum.inspect(|&word| assert_eq!(operation(word), Operation::Compute { to, value }));

        let load = Transfer::load(to).at(base, amount.into());
        let fits = (-256..256).contains(&amount) || (0..1 << 15).contains(&amount) && size % 8 == 0;
        assert_eq!(load.is_some(), fits);
        load.inspect(|&word| {
            assert_eq!(
                describe(word, Address(0)).unwrap().access.unwrap().operand,
                value
            )
        });

        let mut out = Emitter::default();
        out.add(to, base, amount);
        let code = out.finish().code;
        let steps = code.as_chunks().0.iter().map(|bytes| {
            match operation(Word(u32::from_le_bytes(*bytes))) {
                Operation::Compute { value, .. } => value.displacement,
                other => panic!("{other:?}"),
            }
        });
        assert_eq!(steps.sum::<i32>(), amount);
    }
}

#[test]
fn a_fixup_reaches_its_target_or_fails() {
    let mut random = Rng::with_seed(2);
    for _ in 0..ROUNDS / 10 {
        let distance = 4 * (random.i64(..) >> random.u32(30..64));
        for (kind, word, bits, unit) in [
            (FixupKind::Branch, encode::CALL, 28, 1),
            (FixupKind::Branch, encode::jump_if_zero(x(1)), 21, 1),
            (FixupKind::Branch, encode::jump_if_negative(x(1)), 16, 1),
            (FixupKind::Near, encode::near_address(x(1)), 21, 1),
            (FixupKind::Page, encode::page_address(x(1)), 33, 4096),
        ] {
            let fixed = encode::retarget(kind, word.0, Address(0), Address(distance as u64));
            assert_eq!(fixed.is_some(), matches!(distance >> (bits - 1), 0 | -1));
            if let Some(text) = fixed.and_then(|word| text(Word(word))) {
                assert_eq!(
                    number(text.rsplit(' ').next().unwrap()),
                    distance & -unit,
                    "{text}"
                );
            }
        }
    }
}

#[test]
fn a_branch_that_cannot_reach_goes_over_a_jump() {
    for (words, length) in [(8190, 1), (8191, 2)] {
        let mut out = Emitter::default();
        let far = out.buffer.new_label();
        out.branch(encode::jump_if_negative(x(1)), Target::Label(far));
        (0..words).for_each(|_| out.push(encode::NOP));
        out.buffer.bind(far);
        let code = out.finish().code;
        assert_eq!(code.len(), 4 * (words + length));
        let last = Word(u32::from_le_bytes(code.as_chunks().0[length - 1]));
        assert_eq!(branches::distance(last), Some(4 * (words as i64 + 1)));
    }
}

/// Each word that is an instruction, with its text.
fn instructions(seed: u64) -> impl Iterator<Item = (Word, String)> {
    let mut random = Rng::with_seed(seed);
    // Many classes need most of a field to be all zeros or all ones.
    let words = (0..ROUNDS).map(move |_| match random.u8(..3) {
        0 => random.u32(..) & (random.u32(..) | 0xFFE0_03FF),
        1 => random.u32(..) | random.u32(..) & 0x001F_FC00,
        _ => random.u32(..),
    });
    words.filter_map(|word| Some((Word(word), text(Word(word))?)))
}

/// Liveness is sound if no read is missed, and nothing but a result is taken for overwritten.
#[test]
fn descriptions_cover_every_register_that_is_named() {
    for (word, text) in instructions(3) {
        let Some(instruction) = describe(word, Address(0)) else {
            continue;
        };
        let named = named_registers(word).unwrap();
        assert!(
            (instruction.reads | instruction.changes).includes(named),
            "{text}"
        );

        let (mnemonic, operands) = text.split_once(' ').unwrap_or((&text, ""));
        let operands = Vec::from_iter(
            operands
                .split([',', '[', ']', ' '])
                .filter(|it| !it.is_empty()),
        );
        let general = |name: &str| {
            let number = name.strip_prefix(['x', 'w']).and_then(|it| it.parse().ok());
            RegisterSet::from(number.map(x))
        };
        let starts = |prefixes: &[&str]| prefixes.iter().any(|it| mnemonic.starts_with(it));
        let is_atomic = starts(&["swp", "ldadd", "ldclr", "ldeor", "ldset", "ldsm", "ldum"]);
        let results = match () {
            _ if is_atomic => 1..2,
            _ if starts(&["ldp", "ldnp", "ldxp", "ldaxp"]) => 0..2,
            _ if starts(&["stxr", "stlxr", "stxp", "stlxp"]) => 0..1,
            _ if starts(&[
                "st", "cm", "ccm", "tst", "cb", "tb", "cas", "movk", "bf", "bl",
            ]) =>
            {
                0..0
            }
            _ => 0..1,
        };
        for (position, name) in operands.iter().enumerate() {
            let is_read = instruction.reads.includes(general(name));
            assert!(is_read || results.contains(&position), "{text}");
        }
        let implied = RegisterSet::FLAGS | instruction.flow.is_call().then_some(LR);
        assert!((named | implied).includes(instruction.overwrites), "{text}");
    }
}

#[test]
fn accesses_are_those_that_capstone_prints() {
    let mut compared = 0;
    for (word, text) in instructions(4) {
        let Some(instruction) = describe(word, Address(0)).filter(|it| it.flow == Flow::Next)
        else {
            continue;
        };
        let (mnemonic, operands) = text.split_once(' ').unwrap_or((&text, ""));
        let Some(access) = instruction.access else {
            assert!(
                !mnemonic.starts_with("ld") && !mnemonic.starts_with("st"),
                "{text}"
            );
            continue;
        };
        if access.form != AccessForm::Plain {
            continue;
        }
        let (registers, address) = operands.rsplit_once('[').unwrap();
        let mut address = address.split(']').next().unwrap().split(", ").skip(1);
        match (address.next(), address.next()) {
            (Some(offset), _) if offset.starts_with('#') => {
                assert_eq!(number(offset), access.operand.displacement.into(), "{text}")
            }
            (Some(_), how) => {
                let shift = how
                    .and_then(|it| it.split_once(' '))
                    .map_or(0, |it| number(it.1));
                assert_eq!(access.operand.scale, 1 << shift, "{text}");
                let is_signed = how.is_some_and(|it| it.starts_with("sxtw"));
                assert_eq!(
                    access.operand.extension == Extension::Signed(32),
                    is_signed,
                    "{text}"
                );
            }
            _ => assert_eq!(access.operand.displacement, 0, "{text}"),
        }
        assert!(access.store || mnemonic.starts_with("ld"), "{text}");
        if let Some(size) = printed_size(word, mnemonic, registers) {
            assert_eq!(access.size, size, "{text}");
            compared += 1;
        }
    }
    assert!(compared > ROUNDS / 20);
}

#[test]
fn gathers_are_those_that_capstone_prints() {
    let mut compared = 0;
    for (word, text) in instructions(5) {
        let (mnemonic, operands) = text.split_once(' ').unwrap_or((&text, ""));
        let address = operands.rsplit_once('[').map_or("", |it| it.1);
        let is_plain = ["ld1", "st1"].iter().any(|it| mnemonic.starts_with(it));
        let gather = Gather::of(word);
        assert_eq!(
            gather.is_some(),
            is_plain && address.contains('z') && !address.contains("zr"),
            "{text}"
        );
        let Some(gather) = gather else { continue };

        let operand = gather.operand(x(0));
        let amount = address
            .find('#')
            .map_or(0, |at| number(address[at..].trim_end_matches(']')));
        let printed = match address.starts_with('z') {
            true => (1, amount),
            false => (1 << amount, 0),
        };
        assert_eq!(
            (operand.scale, operand.displacement.into()),
            printed,
            "{text}"
        );
        let extensions = [
            ("sxtw", Extension::Signed(32)),
            ("uxtw", Extension::Unsigned(32)),
        ];
        let extension = extensions.iter().find(|it| address.contains(it.0));
        assert_eq!(
            operand.extension,
            extension.map_or(Extension::None, |it| it.1),
            "{text}"
        );
        assert_eq!(gather.is_wide, address.contains(".d"), "{text}");
        assert!(
            mnemonic.ends_with(['b', 'h', 'w', 'd'][gather.stored as usize]),
            "{text}"
        );
        compared += 1;
    }
    assert!(compared > ROUNDS / 200);
}

fn printed_size(word: Word, mnemonic: &str, registers: &str) -> Option<u16> {
    let width = |name: &str| match name.chars().next()? {
        'b' => Some(1),
        'h' => Some(2),
        'w' | 's' => Some(4),
        'x' | 'd' => Some(8),
        'q' => Some(16),
        _ => None,
    };
    if let Some(list) = registers.strip_prefix('{') {
        let shape = list.split_once('.')?.1.split([',', '}', ' ']).next()?;
        let (lanes, element) = shape.split_at(shape.len() - 1);
        let lanes = lanes.parse().ok().filter(|_| !mnemonic.ends_with('r'));
        return Some(list.matches('.').count() as u16 * lanes.unwrap_or(1) * width(element)?);
    }
    let each = match mnemonic {
        _ if memory::is_vector(word) => width(registers)?,
        _ if mnemonic.ends_with("sw") => 4,
        _ if mnemonic.ends_with('b') => 1,
        _ if mnemonic.ends_with('h') => 2,
        _ => width(registers.trim_end_matches([',', ' ']).rsplit(' ').next()?)?,
    };
    let pairs = [
        "ldp", "stp", "ldnp", "stnp", "ldxp", "ldaxp", "stxp", "stlxp", "casp",
    ];
    Some(each << u16::from(pairs.iter().any(|it| mnemonic.starts_with(it))))
}
