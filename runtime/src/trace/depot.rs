//! Stores each distinct stack once, and caches unwinding rules on the way.
//!
//! Stacks form a trie. A node is one return address and the node of the frames inside it, so a
//! node's index names a whole stack. Nodes are only ever added, by compare-and-swap, which makes
//! every operation safe in a signal handler and across `fork`.
//!
//! Two small caches keep the trie off the usual path: one from a return address to its rule, and
//! one from a whole stack's hash to its node.

use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};

use super::TraceId;
use super::rule::Rule;
use crate::os;

const CAPACITY: usize = 1 << TraceId::BITS;
const RULE_BITS: u32 = 13;
const STACK_BITS: u32 = 14;
const ROOT_BITS: u32 = 12;

struct Node {
    pc: AtomicUsize,
    inner: AtomicU32,
    /// Nodes that share a root form a binary tree on further bits of their hash.
    branches: [AtomicU32; 2],
    /// In one-frame nodes: the rule for `pc`, packed with the epoch in which it was derived.
    rule: AtomicU64,
}

type Nodes = [Node; CAPACITY];

pub struct Depot {
    /// Mapped on first use. Node 0 is never used.
    nodes: AtomicPtr<Nodes>,
    count: AtomicU32,
    /// Counts the times that code was unloaded.
    unloads: AtomicU32,
    /// By a return address's low bits, its rule, packed with a tag of the rest.
    rules: [AtomicU64; 1 << RULE_BITS],
    /// By a stack's hash, its node, under the rest of that hash.
    stacks: [AtomicU64; 1 << STACK_BITS],
    roots: [AtomicU32; 1 << ROOT_BITS],
}

impl Depot {
    pub const fn new() -> Self {
        Self {
            nodes: AtomicPtr::new(ptr::null_mut()),
            count: AtomicU32::new(0),
            unloads: AtomicU32::new(0),
            rules: [const { AtomicU64::new(0) }; _],
            stacks: [const { AtomicU64::new(0) }; _],
            roots: [const { AtomicU32::new(0) }; 1 << ROOT_BITS],
        }
    }

    /// `None` without the memory for it.
    #[inline(always)]
    pub fn open(&self) -> Option<Open<'_>> {
        let nodes = NonNull::new(self.nodes.load(Acquire)).or_else(|| self.map_nodes())?;
        // SAFETY: the mapping is never removed, and zero bytes are valid nodes.
        let nodes = unsafe { nodes.as_ref() };
        Some(Open { depot: self, nodes })
    }

    #[cold]
    fn map_nodes(&self) -> Option<NonNull<Nodes>> {
        let ours = os::map(size_of::<Nodes>())?.cast();
        let race = (self.nodes).compare_exchange(ptr::null_mut(), ours.as_ptr(), AcqRel, Acquire);
        let Err(theirs) = race else {
            return Some(ours);
        };
        // SAFETY: nobody else has seen this mapping.
        unsafe { os::unmap(ours.cast(), size_of::<Nodes>()) };
        NonNull::new(theirs)
    }

    /// How to unwind from `pc`.
    #[inline(always)]
    pub fn rule(&self, pc: usize) -> Rule {
        self.cached_rule(pc).unwrap_or_else(|| self.derive_rule(pc))
    }

    #[inline(always)]
    pub fn cached_rule(&self, pc: usize) -> Option<Rule> {
        let (rule, tag) = Rule::unpack(self.rules[pc % (1 << RULE_BITS)].load(Relaxed));
        (tag == rule_tag(pc)).then_some(rule)
    }

    #[cold]
    #[inline(never)]
    fn derive_rule(&self, pc: usize) -> Rule {
        let depot = self.open().filter(|_| pc != 0);
        let rule = depot.map_or(Rule::END, |depot| depot.rule(pc));
        self.rules[pc % (1 << RULE_BITS)].store(rule.pack(rule_tag(pc)), Relaxed);
        rule
    }

    /// The stack with this hash. `frames` gives its return addresses, innermost first.
    #[inline(always)]
    pub fn store<I: Iterator<Item = usize>>(
        &self,
        hash: u64,
        frames: impl FnOnce() -> I,
    ) -> TraceId {
        let cached = &self.stacks[(hash >> (u64::BITS - STACK_BITS)) as usize];
        let id = cached.load(Acquire) ^ stack_tag(hash);
        if id < CAPACITY as u64 {
            return TraceId(id as u32);
        }
        self.store_anew(hash, cached, frames)
    }

    #[cold]
    #[inline(never)]
    fn store_anew<I: Iterator<Item = usize>>(
        &self,
        hash: u64,
        cached: &AtomicU64,
        frames: impl FnOnce() -> I,
    ) -> TraceId {
        let id = self
            .open()
            .map_or(TraceId::NONE, |depot| depot.store(frames()));
        cached.store(stack_tag(hash) | u64::from(id.0), Release);
        id
    }

    /// Other code may come to lie at addresses that have rules.
    pub fn forget_rules(&self) {
        self.unloads.fetch_add(1, Relaxed);
        for entry in &self.rules {
            entry.store(0, Relaxed);
        }
    }
}

/// Never zero, which is an empty entry's.
#[inline(always)]
fn rule_tag(pc: usize) -> u32 {
    ((pc >> (RULE_BITS - 1) ^ pc >> 30) % CAPACITY) as u32 | 1
}

/// The bits of a hash that its place in the cache does not give, with room for a node under them.
#[inline(always)]
fn stack_tag(hash: u64) -> u64 {
    hash << STACK_BITS & !(CAPACITY as u64 - 1)
}

#[derive(Clone, Copy)]
pub struct Open<'a> {
    depot: &'a Depot,
    nodes: &'a Nodes,
}

impl<'a> Open<'a> {
    /// A full depot keeps as many of the innermost frames as it already has.
    fn store(self, mut frames: impl Iterator<Item = usize>) -> TraceId {
        let extend = |inner, pc| self.intern(inner, pc).map(TraceId).ok_or(inner);
        frames
            .try_fold(TraceId::NONE, extend)
            .unwrap_or_else(|shortened| shortened)
    }

    /// A stack's return addresses, outermost first.
    pub fn frames(self, mut id: TraceId) -> impl Iterator<Item = usize> {
        core::iter::from_fn(move || {
            let node = (id != TraceId::NONE).then(|| self.node(id.0))?;
            id = TraceId(node.inner.load(Relaxed));
            Some(node.pc.load(Relaxed))
        })
    }

    #[inline(always)]
    fn node(self, id: u32) -> &'a Node {
        &self.nodes[id as usize % CAPACITY]
    }

    fn rule(self, pc: usize) -> Rule {
        let Some(id) = self.intern(TraceId::NONE, pc) else {
            return super::rule_for(pc);
        };
        let epoch = 1 + self.depot.unloads.load(Relaxed) % (CAPACITY as u32 - 1);
        let cached = &self.node(id).rule;
        let (mut rule, derived_in) = Rule::unpack(cached.load(Relaxed));
        if derived_in != epoch {
            rule = super::rule_for(pc);
            cached.store(rule.pack(epoch), Relaxed);
        }
        rule
    }

    fn intern(self, inner: TraceId, pc: usize) -> Option<u32> {
        let hash = (pc as u32 ^ inner.0 << 12).wrapping_mul(0x9E37_79B1);
        let mut path = hash.rotate_left(ROOT_BITS);
        let mut link = &self.depot.roots[path as usize % (1 << ROOT_BITS)];
        let mut unlinked = None;
        loop {
            let mut id = link.load(Acquire);
            if id == 0 {
                let fresh = unlinked.or_else(|| self.add(inner, pc))?;
                match link.compare_exchange(0, fresh, AcqRel, Acquire) {
                    Ok(_) => return Some(fresh),
                    Err(winner) => (id, unlinked) = (winner, Some(fresh)),
                }
            }
            if self.node(id).is(inner, pc) {
                return Some(id);
            }
            path = path.rotate_left(1);
            link = &self.node(id).branches[path as usize & 1];
        }
    }

    fn add(self, inner: TraceId, pc: usize) -> Option<u32> {
        let next = |count| (count + 1 < CAPACITY as u32).then_some(count + 1);
        let id = 1 + self.depot.count.fetch_update(Relaxed, Relaxed, next).ok()?;
        self.node(id).pc.store(pc, Relaxed);
        self.node(id).inner.store(inner.0, Relaxed);
        Some(id)
    }
}

impl Node {
    #[inline(always)]
    fn is(&self, inner: TraceId, pc: usize) -> bool {
        self.pc.load(Relaxed) == pc && self.inner.load(Relaxed) == inner.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn store(depot: Open<'_>, stack: &[usize]) -> TraceId {
        depot.store(stack.iter().copied())
    }

    #[test]
    fn threads_agree_on_one_id_per_stack() {
        static DEPOT: Depot = Depot::new();
        let depot = DEPOT.open().unwrap();
        let stack = |n: usize| [1 + n % 7, 1 + n % 1000, 1 + n];
        let store_all = || Vec::from_iter((0..20_000).map(|n| store(depot, &stack(n))));
        let [first, second] = std::thread::scope(|scope| {
            [scope.spawn(store_all), scope.spawn(store_all)].map(|thread| thread.join().unwrap())
        });
        assert_eq!(first, second);
        for (n, id) in first.into_iter().enumerate() {
            assert!(depot.frames(id).eq(stack(n).into_iter().rev()));
        }
    }

    #[test]
    fn a_full_depot_keeps_known_stacks_and_shortens_new_ones() {
        static DEPOT: Depot = Depot::new();
        let depot = DEPOT.open().unwrap();
        let known = store(depot, &[1, 2]);
        DEPOT.count.store(CAPACITY as u32 - 1, Relaxed);
        assert_eq!(store(depot, &[1, 2]), known);
        assert_eq!(store(depot, &[1, 2, 3]), known);
    }
}
