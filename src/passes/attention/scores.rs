//! Matches scores that are an elementwise function of the products of queries and keys, and of other tensors.

use super::{Read, Search};
use crate::Result;
use crate::ir::{Builder, Contraction, Expr, Op, OpKind, ScalarOp, ScalarType, Type, Value, Values, View};

/// The most ops between the products and the softmax, one after another and in all.
const LONGEST_CHAIN: usize = 10;
const MOST_STEPS: usize = 48;

/// How a score is computed.
enum Term {
    Product,
    /// An element of a tensor that does not depend on the products.
    Other(Read),
    Scalar(ScalarOp, ScalarType, Vec<Term>),
}

impl Term {
    /// It and all that it is made of.
    fn walk(&self) -> Vec<&Self> {
        let operands = if let Self::Scalar(_, _, operands) = self { &operands[..] } else { &[] };
        [self].into_iter().chain(operands.iter().flat_map(Self::walk)).collect()
    }
}

/// The queries or the keys.
struct Factor {
    value: Value,
    /// The index of each axis, or `None` for the one that is summed.
    digits: Vec<Option<Expr>>,
}

struct Products {
    read: Read,
    depth: Expr,
    factors: [Factor; 2],
}

pub(super) struct Scores {
    term: Term,
    products: Products,
}

impl Search<'_> {
    /// How `read` is computed from the products, if it is. The first contraction that fits becomes `products`.
    fn term(&mut self, read: &Read, products: &mut Option<Products>, chain: usize) -> Option<Term> {
        let module = self.module;
        let op = module.producer(read.value).filter(|_| chain <= LONGEST_CHAIN)?;
        let term = match (&module[op].kind, &module[op].operands[..]) {
            (OpKind::Contract(loops), _) => {
                *products = products.take().or_else(|| self.products(op, loops, read));
                (products.as_ref()?.read == *read).then_some(Term::Product)?
            }
            (OpKind::View(view), &[value]) => {
                self.term(&Read { value, index: view.source_index(&read.index) }, products, chain + 1)?
            }
            (&OpKind::Scalar(scalar), operands) if operands.iter().all(|&operand| module.ty(operand).is_tensor()) => {
                let reads = operands.iter().map(|&value| Read { value, index: read.index.clone() });
                let terms: Vec<Term> =
                    reads.map(|read| self.term(&read, products, chain + 1).unwrap_or(Term::Other(read))).collect();
                terms.iter().find(|term| !matches!(term, Term::Other(_)))?;
                Term::Scalar(scalar, module.ty(read.value).element(), terms)
            }
            _ => return None,
        };
        self.matched.insert(op);
        Some(term)
    }

    fn products(&self, op: Op, loops: &Contraction, read: &Read) -> Option<Products> {
        let (module, operands) = (self.module, &self.module[op].operands);
        let extents = loops.extents(module.ty(operands[0]).shape(), module.ty(operands[1]).shape())?;
        let [depth] = &extents[loops.result_rank..] else { return None };
        let mut factors = [(operands[0], &loops.lhs), (operands[1], &loops.rhs)].map(|(value, axes)| Factor {
            value,
            digits: axes.iter().map(|&index| read.index.get(index).cloned()).collect(),
        });
        let uses = |factor: &Factor, var: u32| factor.digits.iter().flatten().any(|digit| digit.uses_var(var));
        let (query, key) = (self.query_var(), self.query_var() + 1);
        if uses(&factors[0], key) {
            factors.reverse();
        }
        let element = module.ty(read.value).element();
        let fits = !uses(&factors[0], key) && !uses(&factors[1], query) && element.is_float() && element.bits() <= 32;
        fits.then(|| Products { read: read.clone(), depth: depth.clone(), factors })
    }
}

impl Scores {
    pub fn find(search: &mut Search<'_>, scores: Read) -> Option<Self> {
        let mut products = None;
        let term = search.term(&scores, &mut products, 0).filter(|term| term.walk().len() <= MOST_STEPS)?;
        Some(Self { term, products: products? })
    }

    fn reads(&self) -> impl Iterator<Item = &Read> {
        self.term.walk().into_iter().filter_map(|term| if let Term::Other(read) = term { Some(read) } else { None })
    }

    /// All that the scores are computed from.
    pub fn tensors(&self) -> impl Iterator<Item = Value> {
        self.products.factors.iter().map(|factor| factor.value).chain(self.reads().map(|read| read.value))
    }

    /// The queries and the keys, as `gl.attention` takes them for scores of `shape`.
    pub fn factors(&self, b: &mut Builder<'_>, shape: &[Expr]) -> Result<[Value; 2]> {
        let batch = shape.len() - 2;
        let mut arranged = |side: usize| {
            let Factor { value, digits } = &self.products.factors[side];
            let own = [shape[batch + side].clone(), self.products.depth.clone()];
            let view = View::new([&shape[..batch], &own].concat(), |index| {
                // A factor reads only one of the scores' last two axes.
                let score = [&index[..=batch], &index[batch..=batch]].concat();
                digits.iter().map(|digit| digit.as_ref().map_or(index[batch + 1].clone(), |at| at.at(&score))).collect()
            });
            b.view(*value, view)
        };
        Ok([arranged(0)?, arranged(1)?])
    }

    /// The other tensors, with an element for each score.
    pub fn others(&self, b: &mut Builder<'_>, shape: &[Expr]) -> Result<Values> {
        self.reads().map(|read| b.view(read.value, View::new(shape, |_| read.index.clone()))).collect()
    }

    pub fn add_body(&self, b: &mut Builder<'_>, attention: Op) -> Result<()> {
        let taken = [self.products.read.value].into_iter().chain(self.reads().map(|read| read.value));
        let types: Vec<Type> = taken.map(|tensor| b.ty(tensor).element().into()).collect();
        let score = |b: &mut Builder<'_>, arguments: &[Value]| {
            Ok([compute(b, &self.term, arguments[0], &mut &arguments[1..])].into())
        };
        b.add_body(attention, types, OpKind::Yield, score).map(drop)
    }
}

/// The value of `term`, which takes what it needs from the front of `others`.
fn compute(b: &mut Builder<'_>, term: &Term, product: Value, others: &mut &[Value]) -> Value {
    match term {
        Term::Product => product,
        Term::Other(_) => others.split_off_first().copied().unwrap_or(product),
        Term::Scalar(scalar, element, terms) => {
            let operands: Values = terms.iter().map(|term| compute(b, term, product, others)).collect();
            b.push_value((*scalar).into(), &operands, (*element).into())
        }
    }
}
