//! Attributes in text.

use std::sync::Arc;

use super::Parser;
use super::lexer::{Parsed, Token};
use crate::ir::{Attribute, AttributeData, Constant, Elements, ScalarType, Type};

/// The entries of a dictionary.
pub type Entries = Vec<(Arc<str>, Attribute)>;

impl Parser<'_> {
    pub(super) fn attribute(&mut self) -> Parsed<Attribute> {
        let start = self.at;
        let data = match (self.token, self.text) {
            (Token::Alias, name) if !name.contains('.') || self.aliases.contains_key(name) => return self.aliased(),
            (Token::Alias, name) if name.starts_with('!') => {
                return self.fail(start, format!("there is no type {name}"));
            }
            (Token::Alias, _) => {
                self.advance();
                if self.text == "<" {
                    self.skip_group("<", ">")?;
                }
                AttributeData::Foreign(self.source[start..self.previous_end].into())
            }
            (Token::String, _) => AttributeData::String(self.string()?.into()),
            (_, "[") => AttributeData::Array(self.enclosed("[", "]", Self::attribute)?),
            (_, "{") => AttributeData::Dictionary(self.dictionary()?),
            (_, "@") => {
                let mut path = vec![self.symbol()?];
                while self.eat("::") {
                    path.push(self.symbol()?);
                }
                AttributeData::Symbol(path)
            }
            _ if self.starts_constant() => {
                self.constant().map(|(ty, constant)| AttributeData::Constant(ty, constant))?
            }
            _ if self.eat("unit") => AttributeData::Unit,
            _ if self.eat("affine_map") => AttributeData::Map(self.within("<", ">", Self::affine_map)?),
            _ if self.eat("affine_set") => AttributeData::Set(self.within("<", ">", Self::integer_set)?),
            _ if self.eat("array") => self.within("<", ">", Self::typed_array)?,
            _ => AttributeData::Type(self.ty()?),
        };
        Ok(self.module.intern(data))
    }

    fn aliased(&mut self) -> Parsed<Attribute> {
        let Some(&(attribute, depth)) = self.aliases.get(self.text) else {
            return self.fail(self.at, format!("{} is not defined before here", self.text));
        };
        self.descend(depth)?;
        self.depth -= depth;
        self.advance();
        Ok(attribute)
    }

    /// The inside of `array<i32: 1, 2>`, which is held as elements.
    fn typed_array(&mut self) -> Parsed<AttributeData> {
        let element = self.scalar_type()?;
        let values = if self.eat(":") { self.list(|parser| parser.literal(element))? } else { Vec::new() };
        let elements = Elements::from_bits(element, [values.len()], values);
        Ok(AttributeData::Constant(elements.ty(), Constant::Elements(elements)))
    }

    pub(super) fn dictionary(&mut self) -> Parsed<Entries> {
        let mut names = rustc_hash::FxHashSet::default();
        self.enclosed("{", "}", |parser| {
            let (at, name) = (parser.at, parser.name()?);
            if !names.insert(name.clone()) {
                return parser.fail(at, format!("the attribute {name} is given twice"));
            }
            Ok((
                name.into(),
                if parser.eat("=") { parser.attribute()? } else { parser.module.intern(AttributeData::Unit) },
            ))
        })
    }

    pub(super) fn optional_dictionary(&mut self) -> Parsed<Entries> {
        if self.text == "{" { self.dictionary() } else { Ok(Entries::new()) }
    }

    /// An optional `<{..}>`.
    pub(super) fn properties(&mut self) -> Parsed<Entries> {
        if self.text == "<" { self.within("<", ">", Self::dictionary) } else { Ok(Entries::new()) }
    }

    /// Removes the entry `name`, and gives its value.
    pub(super) fn remove(&self, entries: &mut Entries, name: &str) -> Option<AttributeData> {
        let position = entries.iter().position(|(key, _)| **key == *name)?;
        Some(self.module[entries.remove(position).1].clone())
    }

    fn starts_constant(&self) -> bool {
        matches!(self.token, Token::Integer | Token::Float)
            || matches!(self.text, "-" | "true" | "false" | "dense" | "sparse" | "dense_resource")
    }

    /// A bool, a number or elements, and then the type.
    pub(super) fn constant(&mut self) -> Parsed<(Type, Constant)> {
        let start = self.at;
        if !self.starts_constant() {
            return self.expected("a constant");
        }
        self.eat("-");
        let default = match (self.token, self.advance()) {
            (_, "true" | "false") => Some(ScalarType::I1),
            (Token::Integer, _) => Some(ScalarType::I64),
            (Token::Float, _) => Some(ScalarType::F64),
            _ => self.skip_group("<", ">").map(|()| None)?,
        };
        let at = self.at;
        let ty = match default {
            Some(default) if self.text != ":" => default.into(),
            _ => self.expect(":").and_then(|()| self.ty())?,
        };
        let constant = self.revisit(start, |parser| match (&ty, default, ty.static_shape()) {
            (Type::Scalar(scalar), Some(_), _) => parser.literal(*scalar).map(Constant::Scalar),
            (Type::Shaped(_), None, Some(shape)) if ty.memory_space().is_none() => {
                parser.elements(ty.element(), shape).map(Constant::Elements)
            }
            (_, Some(_), _) => parser.fail(at, format!("a number cannot have type {ty}")),
            _ => parser.fail(at, format!("elements need a tensor or vector type of static shape, not {ty}")),
        })?;
        Ok((ty, constant))
    }

    /// The bits of one number of type `ty`.
    pub(super) fn literal(&mut self, ty: ScalarType) -> Parsed<u64> {
        let at = self.at;
        if ty == ScalarType::I1 && matches!(self.text, "true" | "false") {
            return Ok((self.advance() == "true").into());
        }
        if ty.is_float() && !self.text.starts_with("0x") {
            let is_negative = self.eat("-");
            let digits = self.take(Token::Float, &format!("a number with a decimal point for {ty}"))?;
            let Ok(magnitude) = digits.parse::<f64>() else { return self.fail(at, "this is not a number") };
            return Ok(ty.encode(if is_negative { -magnitude } else { magnitude }));
        }
        let (number, half) = (self.integer::<i128>()?, 1i128 << (ty.bits() - 1));
        let end = if ty == ScalarType::Index { half } else { 2 * half };
        if (-half..end).contains(&number) {
            Ok(ty.wrap(number as u64))
        } else {
            self.fail(at, format!("{number} does not fit in {ty}"))
        }
    }
}
