//! What the importer assumes of symbolic sizes. Each assumption is checked when a run starts.

use rustc_hash::FxHashSet;

use super::{Array, Emitter};
use crate::ir::expr::{Atom, Symbol};
use crate::ir::{Expr, Location, OpKind, Relation, Requirement};
use crate::onnx::ImportError;

/// Symbols that are assumed to equal expressions of the other symbols.
#[derive(Clone, Default)]
pub struct Identities(Vec<Identity>);

#[derive(Clone)]
struct Identity {
    symbol: Symbol,
    size: Expr,
    /// The node that needs it, and what is wrong there without it.
    reason: (Location, String),
}

impl Identities {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn apply(&self, size: &Expr) -> Expr {
        size.with_symbols(&|symbol| Some(self.0.iter().find(|known| known.symbol == symbol)?.size.clone()))
    }

    /// Records that `difference` is zero, if that makes one symbol a sum of others.
    fn learn(&mut self, difference: &Expr, reason: (Location, String)) {
        let solutions = difference.terms().iter().filter_map(|term| {
            let &[Atom::Symbol(symbol)] = &term.factors[..] else { return None };
            let size = Expr::from(symbol) - difference * term.coefficient.signum();
            let is_sum = size.terms().iter().all(|term| term.coefficient > 0) && size.constant_term() >= 0;
            let is_plain = !size.any_atom(|atom| matches!(atom, Atom::Binary(_)) || *atom == Atom::Symbol(symbol));
            (is_sum && is_plain).then_some((symbol, size))
        });
        if let Some((symbol, size)) = solutions.max() {
            for known in &mut self.0 {
                known.size = known.size.with_symbols(&|other| (other == symbol).then(|| size.clone()));
            }
            self.0.push(Identity { symbol, size, reason });
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Assumptions {
    identities: Identities,
    required: FxHashSet<(Expr, Relation, Expr)>,
}

impl Emitter {
    pub fn identities(&self) -> Identities {
        self.assumptions.borrow().identities.clone()
    }

    pub(super) fn assume_all(&self, identities: Identities) {
        for Identity { symbol, size, reason: (location, message) } in &identities.0 {
            self.set_location(location.clone());
            self.require((*symbol).into(), Relation::Equal, size.clone(), || message.clone());
        }
        self.set_location(Location::Unknown);
        self.assumptions.borrow_mut().identities = identities;
    }

    fn require(&self, lhs: Expr, relation: Relation, rhs: Expr, message: impl FnOnce() -> String) {
        let requirement = Requirement { lhs: lhs.clone(), relation, rhs: rhs.clone(), message: "".into() };
        match requirement.decide() {
            Some(true) => {}
            Some(false) if lhs.as_constant().and(rhs.as_constant()).is_some() => self.fail(self.invalid(message())),
            // It may yet hold, or not be needed, where a size is 0 or 1.
            Some(false) => self.fail(ImportError::NeedsShapes),
            None if !self.assumptions.borrow_mut().required.insert((lhs, relation, rhs)) => {}
            None => {
                let kind = OpKind::Require(Requirement { message: message().into(), ..requirement }.into());
                self.build(|builder| builder.push(kind, &[], []));
            }
        }
    }

    /// Makes sure that one size is at most another.
    pub fn require_at_most(&self, size: impl Into<Expr>, limit: impl Into<Expr>, message: impl FnOnce() -> String) {
        self.require(size.into(), Relation::AtMost, limit.into(), message);
    }

    /// Makes sure that two sizes are equal, and returns the simpler.
    pub fn agree(&self, a: &Expr, b: &Expr, message: impl Fn() -> String) -> Expr {
        if a == b {
            return a.clone();
        }
        self.require(a.clone(), Relation::Equal, b.clone(), &message);
        // An identity is checked when a run starts, which is too soon for a late size.
        if !self.has_failed() && !(a - b).is_late() {
            let reason = (self.location(), message());
            let identities = &mut self.assumptions.borrow_mut().identities;
            identities.learn(&identities.apply(&(a - b)), reason);
        }
        if b.complexity() < a.complexity() { b.clone() } else { a.clone() }
    }

    /// Makes sure that a late size is 1 or `wanted`, and returns that. No other program could know which it is.
    pub(super) fn stretch(&self, late: &Expr, wanted: &Expr, message: impl FnOnce() -> String) -> Expr {
        self.require((late - 1) * (late - wanted), Relation::Equal, 0.into(), message);
        wanted.clone()
    }

    /// Whether `size` is negative. If that cannot be proved it is taken not to be.
    pub fn is_negative(&self, size: &Expr) -> bool {
        size.is_at_most(-1) || {
            self.require_at_most(0, size, || format!("{size} is negative"));
            false
        }
    }

    /// The shape that arrays of these shapes broadcast to. A symbolic size is taken not to be a 1 that is repeated,
    /// unless it alone is late.
    pub fn broadcast_shapes(&self, shapes: impl IntoIterator<Item = Vec<Expr>>) -> Vec<Expr> {
        let combine = |a: Vec<Expr>, b: Vec<Expr>| {
            let (longer, shorter) = if a.len() >= b.len() { (&a, &b) } else { (&b, &a) };
            let mut shape = longer.clone();
            for (size, other) in shape.iter_mut().rev().zip(shorter.iter().rev()).filter(|(_, other)| **other != 1) {
                let mismatch = || format!("the shapes {a:?} and {b:?} cannot be broadcast together");
                *size = match (size.is_late(), other.is_late()) {
                    _ if *size == 1 => other.clone(),
                    (true, false) => self.stretch(size, other, mismatch),
                    (false, true) => self.stretch(other, size, mismatch),
                    _ => self.agree(size, other, mismatch),
                };
            }
            shape
        };
        shapes.into_iter().reduce(combine).unwrap_or_default()
    }
}

impl Array<'_> {
    /// The array with each symbol of its shape replaced by what it is known to equal.
    pub fn with_known_sizes(self) -> Self {
        let identities = self.emitter.identities();
        self.broadcast(&self.shape().iter().map(|size| identities.apply(size)).collect::<Vec<_>>())
    }
}
