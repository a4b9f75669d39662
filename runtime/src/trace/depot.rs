//! Stores each distinct stack once, and caches unwinding rules on the way.
//!
//! Stacks form a trie. A node is one return address and the node of the frames inside it, so a
//! node's index names a whole stack, and extending a stack by a frame is one hash lookup. Nodes
//! are only ever added, by compare-and-swap, which makes every operation safe in a signal handler
//! and across `fork`.

use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};

use super::TraceId;
use super::rule::Rule;
use crate::os;

const CAPACITY: usize = 1 << TraceId::BITS;
const RECENT_BITS: u32 = 12;
const ROOT_BITS: u32 = 10;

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
    /// By hash, the last node looked up, packed with its rule. Only the node proves a hit.
    recent: [AtomicU64; 1 << RECENT_BITS],
    roots: [AtomicU32; 1 << ROOT_BITS],
}

impl Depot {
    pub const fn new() -> Self {
        Self {
            nodes: AtomicPtr::new(ptr::null_mut()),
            count: AtomicU32::new(0),
            unloads: AtomicU32::new(0),
            recent: [const { AtomicU64::new(0) }; 1 << RECENT_BITS],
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

    /// Other code may come to lie at addresses that have rules.
    pub fn forget_rules(&self) {
        self.unloads.fetch_add(1, Relaxed);
        for entry in &self.recent {
            entry.store(0, Relaxed);
        }
    }
}

#[derive(Clone, Copy)]
pub struct Open<'a> {
    depot: &'a Depot,
    nodes: &'a Nodes,
}

impl<'a> Open<'a> {
    /// The stack `inner` as called from `pc`, which is not 0, and the rule for unwinding from
    /// there. A full depot gives `inner` and ends the stack.
    #[inline(always)]
    pub fn extend(self, inner: TraceId, pc: usize) -> (TraceId, Rule) {
        // Each frame waits for the one before, so this hash has no multiplication.
        let index = pc.wrapping_add(inner.0 as usize * 129);
        let recent = &self.depot.recent[index % (1 << RECENT_BITS)];
        let mut entry = recent.load(Acquire);
        if !self.node(Rule::unpack(entry).1).is(inner, pc) {
            entry = self.look_up(inner, pc);
            recent.store(entry, Release);
        }
        let (rule, id) = Rule::unpack(entry);
        (TraceId(id), rule)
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

    #[cold]
    #[inline(never)]
    fn look_up(self, inner: TraceId, pc: usize) -> u64 {
        match self.intern(inner, pc) {
            Some(id) => self.rule(pc).pack(id),
            None => Rule::END.pack(inner.0),
        }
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
        let extend = |inner, pc: &usize| depot.extend(inner, *pc).0;
        stack.iter().fold(TraceId::NONE, extend)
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
        assert_eq!(depot.extend(known, 3), (known, Rule::END));
    }
}
