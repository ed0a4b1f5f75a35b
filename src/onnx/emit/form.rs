//! What is known of an item wherever control flow brings it from, and how the rest travels as values of the IR.

use super::sequence::{Layout, Size, common, join_all};
use super::{Array, Emitter, Handle, Item, Sequence};
use crate::DType;
use crate::ir::expr::{Atom, Symbol};
use crate::ir::{Expr, Type, Value};
use crate::onnx::Result;

/// The most that a number which the host holds may start at or grow by, so that it seldom outgrows a size.
const LARGEST_STEP: i64 = 1 << 10;

#[derive(Clone, PartialEq)]
pub enum Form {
    /// `numbers` are the elements of a counter or a flag. The host holds those, so that it need not wait for them.
    Tensor {
        layout: Layout,
        numbers: Option<Vec<Size>>,
    },
    Listed(Vec<Layout>),
    /// A sequence in one tensor.
    Packed {
        layout: Layout,
        length: Size,
    },
    Optional {
        present: Size,
        content: Option<Box<Form>>,
    },
}

impl Form {
    /// All that is known of `item` outside a region whose symbols start at `horizon`.
    pub fn of(item: &Item, horizon: Symbol) -> Self {
        let is_inner = |atom: &Atom| matches!(atom, Atom::Symbol(inner) if inner.can_be_zero && inner.id >= horizon.id);
        let outer = |size: Expr| (!size.any_atom(is_inner)).then_some(size);
        let outside = |layout: Layout| Layout {
            shape: layout.shape.into_iter().map(|size| size.and_then(outer)).collect(),
            ..layout
        };
        match item {
            Item::Tensor(tensor) => Self::Tensor {
                layout: outside(Layout::of(*tensor)),
                numbers: counts(*tensor).map(|numbers| numbers.into_iter().map(outer).collect()),
            },
            Item::Sequence(listed @ Sequence::Listed(_)) => {
                Self::Listed(listed.layouts().into_iter().map(outside).collect())
            }
            Item::Sequence(packed) => {
                Self::Packed { layout: outside(packed.layouts().remove(0)), length: outer(packed.length()) }
            }
            Item::Optional { present, content } => Self::Optional {
                present: outer(present.clone()),
                content: content.as_ref().map(|content| Self::of(content, horizon).into()),
            },
        }
    }

    /// What the two have in common.
    pub fn join(&self, other: &Self, emitter: &Emitter) -> Result<Self> {
        Ok(match (self, other) {
            (Self::Tensor { layout: a, numbers: first }, Self::Tensor { layout: b, numbers: second }) => {
                let both = first.as_ref().zip(second.as_ref()).filter(|_| a == b);
                let numbers = both.map(|(a, b)| a.iter().zip(b).map(|(a, b)| common(a, b)).collect());
                Self::Tensor { layout: a.join(b, emitter)?, numbers }
            }
            (Self::Listed(a), Self::Listed(b)) if a.len() == b.len() => {
                Self::Listed(a.iter().zip(b).map(|(a, b)| a.join(b, emitter)).collect::<Result<_>>()?)
            }
            (Self::Optional { .. }, _) | (_, Self::Optional { .. }) => {
                let [(first, a), (second, b)] = [self, other].map(|form| match form {
                    Self::Optional { present, content } => (present.clone(), content.as_deref()),
                    content => (Some(1.into()), Some(content)),
                });
                let content = match a.zip(b) {
                    Some((a, b)) => Some(a.join(b, emitter)?),
                    None => a.or(b).cloned(),
                };
                Self::Optional { present: common(&first, &second), content: content.map(Box::new) }
            }
            _ => {
                let mismatch = || emitter.invalid("a value is a tensor on one path and a sequence on another");
                let ((first, a), (second, b)) = self.as_sequence().zip(other.as_sequence()).ok_or_else(mismatch)?;
                let layout = join_all([a, b].concat(), emitter)?.ok_or_else(mismatch)?;
                Self::Packed { layout, length: common(&first, &second) }
            }
        })
    }

    fn as_sequence(&self) -> Option<(Size, &[Layout])> {
        match self {
            Self::Listed(layouts) => Some((Some((layouts.len() as i64).into()), layouts)),
            Self::Packed { layout, length } => Some((length.clone(), std::slice::from_ref(layout))),
            _ => None,
        }
    }

    /// Whether `wider` forgets that a size is 1, which a broadcast must know.
    pub fn loses_a_one(&self, wider: &Self) -> bool {
        let (Self::Tensor { layout: old, .. }, Self::Tensor { layout: new, .. }) = (self, wider) else { return false };
        old.shape.iter().zip(&new.shape).any(|(old, new)| *old == Some(1.into()) && new.is_none())
    }

    /// Adds to `values` what the form leaves open of `item`. Without an item, they stand for an optional's lack of one.
    pub fn pack(&self, item: Option<&Item>, emitter: &Emitter, values: &mut Vec<Value>) -> Result<()> {
        let mut pack_size = |known: &Size, size: &Expr| {
            if known.is_none() {
                emitter.require_at_most(size, i64::from(i32::MAX), || "a counter reaches 2^31".into());
                values.push(emitter.index(size).value);
            }
        };
        match (self, item) {
            (Self::Optional { present, content }, item) => {
                let (is_present, inner) = item.map_or((0.into(), None), Item::as_optional);
                pack_size(present, &is_present);
                content.iter().try_for_each(|content| content.pack(inner, emitter, values))?;
            }
            (Self::Tensor { numbers: Some(known), .. }, item) => {
                let mut numbers = item.and_then(Item::as_tensor).and_then(counts).unwrap_or_default();
                numbers.resize(known.len(), 0.into());
                known.iter().zip(&numbers).for_each(|(known, number)| pack_size(known, number));
            }
            (Self::Tensor { .. }, Some(Item::Tensor(tensor))) => values.push(tensor.value),
            (Self::Tensor { layout, .. }, _) => values.push(layout.blank(emitter).value),
            (Self::Listed(_), Some(Item::Sequence(Sequence::Listed(tensors)))) => {
                values.extend(tensors.iter().map(|tensor| tensor.value));
            }
            (Self::Listed(layouts), _) => values.extend(layouts.iter().map(|layout| layout.blank(emitter).value)),
            (Self::Packed { layout, length }, item) => {
                let sequence = if let Some(Item::Sequence(sequence)) = item {
                    sequence.clone()
                } else {
                    let shape = [std::slice::from_ref(length), &layout.shape].concat();
                    Sequence::Stacked(Layout { dtype: layout.dtype, shape }.blank(emitter))
                };
                match sequence.packed(layout, emitter)? {
                    Sequence::Stacked(stack) => values.push(stack.value),
                    Sequence::Joined { rows, lengths, .. } => values.extend([rows.value, lengths.value]),
                    Sequence::Listed(_) => {}
                }
            }
        }
        Ok(())
    }

    /// The item again. `define` makes each of those values, whose type binds a new symbol for each open size.
    pub fn unpack<'e>(&self, emitter: &'e Emitter, define: &impl Fn(Type) -> Value) -> Result<Item<'e>> {
        let tensor = |dtype: DType, shape: &[Size]| {
            let shape = shape.iter().map(|size| size.clone().unwrap_or_else(|| emitter.new_size().into()));
            emitter.typed(define(Type::tensor(shape.collect::<Vec<_>>(), dtype.into())), dtype)
        };
        let number = |known: &Size, is_flag: bool| {
            known.clone().unwrap_or_else(|| {
                let size = emitter.array(Handle { value: define(Type::INDEX), unsigned: true }).bound_size();
                if is_flag { size.lesser(1) } else { size }
            })
        };
        Ok(match self {
            Self::Tensor { layout, numbers: Some(known) } => {
                let numbers: Vec<_> = known.iter().map(|known| number(known, layout.dtype == DType::Bool)).collect();
                let shape: Vec<_> = layout.shape.iter().flatten().cloned().collect();
                emitter.sizes(&numbers).reshape(shape).cast(layout.dtype).into()
            }
            Self::Tensor { layout, .. } => tensor(layout.dtype, &layout.shape).into(),
            Self::Listed(layouts) => {
                Sequence::Listed(layouts.iter().map(|layout| tensor(layout.dtype, &layout.shape)).collect()).into()
            }
            Self::Packed { layout: layout @ Layout { dtype, shape }, length } => {
                let length = std::slice::from_ref(length);
                Item::Sequence(match layout.ragged_axis(emitter)? {
                    None => Sequence::Stacked(tensor(*dtype, &[length, shape].concat())),
                    Some(axis) => Sequence::Joined {
                        rows: tensor(*dtype, &[&[None], &shape[..axis], &shape[axis + 1..]].concat()),
                        axis,
                        lengths: tensor(DType::I64, length),
                    },
                })
            }
            Self::Optional { present, content } => Item::Optional {
                present: number(present, true),
                content: content.as_ref().map(|content| content.unpack(emitter, define).map(Box::new)).transpose()?,
            },
        })
    }
}

/// The elements of a tensor of flags, or of counters that go up in small steps, if they are known.
fn counts(tensor: Array) -> Option<Vec<Expr>> {
    let is_count = |number: &Expr| {
        let is_plain = number.terms().iter().all(|term| term.coefficient == 1 && term.factors.len() == 1);
        is_plain && number.terms().len() <= 1 && number.constant_term() <= LARGEST_STEP && number.is_nonnegative()
    };
    tensor.ty().static_shape()?;
    match tensor.dtype() {
        DType::Bool => tensor.known_sizes(),
        DType::I32 | DType::I64 => tensor.known_sizes().filter(|numbers| numbers.iter().all(is_count)),
        _ => None,
    }
}
