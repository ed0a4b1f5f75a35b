//! Attributes: data on an op that means nothing to Gridloom. What an op's meaning needs is in its [`OpKind`].

use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;

use super::expr::{Symbol, identity_index};
use super::types::Commas;
use super::{Constant, Expr, Function, Module, Op, OpKind, Type};

/// An attribute of a module. Equal attributes are the same id, so they compare in constant time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Attribute(u32);
entity_impl!(Attribute, "attribute");

/// An attribute, as `module[attribute]` gives it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AttributeData {
    /// A key's presence.
    Unit,
    /// A bool, an integer, a float or elements, with its type.
    Constant(Type, Constant),
    /// Text.
    String(Arc<str>),
    /// A list.
    Array(Vec<Attribute>),
    /// Named attributes, in the order of their names.
    Dictionary(Vec<(Arc<str>, Attribute)>),
    /// A type.
    Type(Type),
    /// A symbol of the module, and perhaps symbols nested in that.
    Symbol(Vec<Arc<str>>),
    /// An affine map.
    Map(AffineMap),
    /// An integer set.
    Set(IntegerSet),
    /// An attribute of some dialect, as it was written.
    Foreign(Arc<str>),
}

/// A function from indices to indices.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AffineMap {
    /// The number of variables, `d0` and on.
    pub dims: u32,
    /// The number of symbols, `s0` and on.
    pub symbols: u32,
    /// One expression for each result.
    pub results: Vec<Expr>,
}

impl AffineMap {
    /// Whether it gives each index back as it is.
    pub fn is_identity(&self) -> bool {
        self.symbols == 0 && self.results == identity_index(&vec![Symbol::UNKNOWN.into(); self.dims as usize])
    }
}

/// The indices that meet some constraints.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct IntegerSet {
    /// The number of variables, `d0` and on.
    pub dims: u32,
    /// The number of symbols, `s0` and on.
    pub symbols: u32,
    /// What must all hold.
    pub constraints: Vec<Constraint>,
}

/// One condition of an [`IntegerSet`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Constraint {
    /// `expr == 0`
    Zero(Expr),
    /// `expr >= 0`
    Nonnegative(Expr),
}

/// A module's attributes. One that holds others comes after them.
#[derive(Clone, Debug, Default)]
pub(super) struct Attributes {
    data: PrimaryMap<Attribute, AttributeData>,
    ids: FxHashMap<AttributeData, Attribute>,
}

impl Index<Attribute> for Module {
    type Output = AttributeData;
    fn index(&self, attribute: Attribute) -> &AttributeData {
        &self.attributes.data[attribute]
    }
}

impl Module {
    /// The one attribute with this content.
    pub fn intern(&mut self, mut data: AttributeData) -> Attribute {
        if let AttributeData::Dictionary(entries) = &mut data {
            entries.sort_by(|a, b| a.0.cmp(&b.0));
        }
        let table = &mut self.attributes;
        *table.ids.entry(data).or_insert_with_key(|data| table.data.push(data.clone()))
    }

    /// The attributes that `op` carries, in the order of their names.
    pub fn attributes_of(&self, op: Op) -> &[(Arc<str>, Attribute)] {
        match self[op].attributes.map(|dictionary| &self[dictionary]) {
            Some(AttributeData::Dictionary(entries)) => entries,
            _ => &[],
        }
    }

    /// Renames the function `old`, and every reference to it in ops and in attributes.
    pub fn rename_function(&mut self, old: &str, new: &str) {
        let rename = |name: &Arc<str>| if **name == *old { new.into() } else { name.clone() };
        let mut renamed: PrimaryMap<Attribute, Attribute> = PrimaryMap::new();
        for attribute in self.attributes.data.keys() {
            let mut data = self[attribute].clone();
            match &mut data {
                AttributeData::Symbol(path) => path.iter_mut().take(1).for_each(|root| *root = rename(root)),
                AttributeData::Array(items) => items.iter_mut().for_each(|item| *item = renamed[*item]),
                AttributeData::Dictionary(entries) => entries.iter_mut().for_each(|(_, item)| *item = renamed[*item]),
                _ => {}
            }
            renamed.push(self.intern(data));
        }
        for op in self.all_ops() {
            self.set_attributes(op, self[op].attributes.map(|dictionary| renamed[dictionary]));
            let kind = match &self[op].kind {
                OpKind::Func(function) => {
                    OpKind::Func(Function { name: rename(&function.name), ..Function::clone(function) }.into())
                }
                OpKind::Call(name) => OpKind::Call(rename(name)),
                OpKind::FuncConstant(name) => OpKind::FuncConstant(rename(name)),
                _ => continue,
            };
            self.set_kind(op, kind);
        }
    }
}

/// Shows `(d0, d1)[s0]`, for so many variables and symbols.
pub(super) struct Inputs(pub u32, pub u32);

impl fmt::Display for Inputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({})", Commas((0..self.0).map(|id| format!("d{id}"))))?;
        if self.1 == 0 { Ok(()) } else { write!(f, "[{}]", Commas((0..self.1).map(|id| format!("s{id}")))) }
    }
}

impl fmt::Display for AffineMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "affine_map<{} -> ({})>", Inputs(self.dims, self.symbols), Commas(&self.results))
    }
}

impl fmt::Display for IntegerSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let constraints = self.constraints.iter().map(|constraint| match constraint {
            Constraint::Zero(expr) => format!("{expr} == 0"),
            Constraint::Nonnegative(expr) => format!("{expr} >= 0"),
        });
        write!(f, "affine_set<{} : ({})>", Inputs(self.dims, self.symbols), Commas(constraints))
    }
}
