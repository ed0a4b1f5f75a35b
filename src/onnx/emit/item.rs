//! What a name in a graph can stand for.

use std::fmt;

use super::{Array, Emitter, Sequence};
use crate::ir::Expr;
use crate::onnx::Result;

/// A tensor, a sequence or an optional. An optional that surely has a content is that content.
#[derive(Clone)]
pub enum Item<'e> {
    Tensor(Array<'e>),
    Sequence(Sequence<'e>),
    /// `present` is 0 or 1. There is a content unless it is surely 0.
    Optional {
        present: Expr,
        content: Option<Box<Item<'e>>>,
    },
}

impl<'e> Item<'e> {
    /// An empty optional.
    pub fn absent() -> Self {
        Self::Optional { present: 0.into(), content: None }
    }

    pub fn as_tensor(&self) -> Option<Array<'e>> {
        if let Self::Tensor(tensor) = self { Some(*tensor) } else { None }
    }

    /// As an optional: whether it has a content, and that content.
    pub fn as_optional(&self) -> (Expr, Option<&Self>) {
        match self {
            Self::Optional { present, content } => (present.clone(), content.as_deref()),
            content => (1.into(), Some(content)),
        }
    }

    /// The same item, for as long as `emitter` lives.
    pub fn held_by<'a>(&self, emitter: &'a Emitter) -> Item<'a> {
        let hold = |array: &Array| emitter.array(array.handle());
        match self {
            Self::Tensor(tensor) => Item::Tensor(hold(tensor)),
            Self::Sequence(Sequence::Listed(tensors)) => Sequence::Listed(tensors.iter().map(hold).collect()).into(),
            Self::Sequence(Sequence::Stacked(stack)) => Sequence::Stacked(hold(stack)).into(),
            Self::Sequence(Sequence::Joined { rows, axis, lengths }) => {
                Sequence::Joined { rows: hold(rows), axis: *axis, lengths: hold(lengths) }.into()
            }
            Self::Optional { present, content } => {
                let content = content.as_ref().map(|content| content.held_by(emitter).into());
                Item::Optional { present: present.clone(), content }
            }
        }
    }
}

impl<'e> From<Array<'e>> for Item<'e> {
    fn from(tensor: Array<'e>) -> Self {
        Self::Tensor(tensor)
    }
}

impl<'e> From<Sequence<'e>> for Item<'e> {
    fn from(sequence: Sequence<'e>) -> Self {
        Self::Sequence(sequence)
    }
}

impl fmt::Display for Item<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tensor(tensor) => tensor.fmt(f),
            Self::Sequence(_) => f.write_str("a sequence"),
            Self::Optional { .. } => f.write_str("an optional"),
        }
    }
}

impl Emitter {
    /// The tensor that `item` must be.
    pub fn tensor<'e>(&self, item: &Item<'e>) -> Result<Array<'e>> {
        item.as_tensor().ok_or_else(|| self.invalid(format!("{item} stands where a tensor should")))
    }

    pub fn tensors<'e>(&self, items: &[Item<'e>]) -> Result<Vec<Array<'e>>> {
        items.iter().map(|item| self.tensor(item)).collect()
    }

    /// The sequence that `item` must be.
    pub fn sequence<'e>(&self, item: &Item<'e>) -> Result<Sequence<'e>> {
        let Item::Sequence(sequence) = item else {
            return Err(self.invalid(format!("{item} stands where a sequence should")));
        };
        Ok(sequence.clone())
    }
}
