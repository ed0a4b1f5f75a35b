//! Names, numbers, constants and attributes in text.

use std::fmt::{self, Display, Write};
use std::sync::Arc;

use super::Printer;
use crate::ir::types::Commas;
use crate::ir::{Attribute, AttributeData, Constant, Elements, Function, Op, ScalarType, Storage, Type};

/// Shows a string literal.
pub struct Quoted<'a>(pub &'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for character in self.0.chars() {
            match character {
                '"' | '\\' => write!(f, "\\{character}")?,
                _ if character.is_ascii_control() => write!(f, "\\{:02X}", character as u8)?,
                _ => f.write_char(character)?,
            }
        }
        f.write_char('"')
    }
}

/// Shows a name, in quotes unless it can do without.
pub struct Identifier<'a>(pub &'a str);

impl Display for Identifier<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_bare = self.0.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            && self.0.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_$.".contains(&byte));
        if is_bare { f.write_str(self.0) } else { Quoted(self.0).fmt(f) }
    }
}

/// Shows the scalar of this type and these bits, so that every bit comes back.
pub(super) struct Literal(pub ScalarType, pub u64);

impl Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(ty, bits) = *self;
        if !ty.is_float() {
            return if ty == ScalarType::I1 { (bits != 0).fmt(f) } else { ty.to_signed(bits).fmt(f) };
        }
        let number = ty.decode(bits);
        if !number.is_finite() {
            return write!(f, "0x{bits:0width$X}", width = ty.bits() as usize / 4);
        }
        let short = format!("{:?}", number as f32);
        let is_exact = short.parse().is_ok_and(|parsed| ty.encode(parsed) == bits);
        let digits = if is_exact { short } else { format!("{number:?}") };
        if digits.contains('.') { f.write_str(&digits) } else { f.write_str(&digits.replace('e', ".0e")) }
    }
}

/// Longer constants are written in hexadecimal, as upstream does.
const LONGEST_LIST: usize = 100;

impl Printer<'_> {
    /// ` {name = attribute, ..}` after `keyword`, if `op` has any.
    pub(super) fn op_attributes(&mut self, keyword: &str, op: Op) -> fmt::Result {
        let entries = self.module.attributes_of(op).iter().filter(|(name, _)| **name != *Function::VISIBILITY);
        if entries.clone().next().is_none() {
            return Ok(());
        }
        write!(self, "{keyword} ")?;
        self.dictionary(entries)
    }

    fn dictionary<'a>(&mut self, entries: impl IntoIterator<Item = &'a (Arc<str>, Attribute)>) -> fmt::Result {
        self.write_char('{')?;
        self.list(entries, |printer, (name, item)| match printer.module[*item] {
            AttributeData::Unit => write!(printer, "{}", Identifier(name)),
            _ => write!(printer, "{} = ", Identifier(name)).and_then(|()| printer.attribute(*item)),
        })?;
        self.write_char('}')
    }

    fn attribute(&mut self, attribute: Attribute) -> fmt::Result {
        let module = self.module;
        match &module[attribute] {
            AttributeData::Unit => self.write_str("unit"),
            AttributeData::Constant(ty, constant) => self.constant(ty, constant),
            AttributeData::String(text) => write!(self, "{}", Quoted(text)),
            AttributeData::Array(items) => {
                self.write_char('[')?;
                self.list(items, |printer, &item| printer.attribute(item))?;
                self.write_char(']')
            }
            AttributeData::Dictionary(entries) => self.dictionary(entries),
            AttributeData::Type(ty) => write!(self, "{ty}"),
            AttributeData::Symbol(path) => {
                let names: Vec<_> = path.iter().map(|name| format!("@{}", Identifier(name))).collect();
                self.write_str(&names.join("::"))
            }
            AttributeData::Map(map) => write!(self, "{map}"),
            AttributeData::Set(set) => write!(self, "{set}"),
            AttributeData::Foreign(text) => self.write_str(text),
        }
    }

    pub(super) fn constant(&mut self, ty: &Type, constant: &Constant) -> fmt::Result {
        match constant {
            Constant::Scalar(bits) if ty.element() == ScalarType::I1 => return write!(self, "{}", *bits != 0),
            Constant::Scalar(bits) => write!(self, "{}", Literal(ty.element(), *bits))?,
            Constant::Elements(elements) => self.elements(elements)?,
        }
        write!(self, " : {ty}")
    }

    fn elements(&mut self, elements: &Elements) -> fmt::Result {
        let element = elements.element();
        match elements.storage() {
            _ if elements.is_empty() => self.write_str("dense<>"),
            Storage::Splat(bits) => write!(self, "dense<{}>", Literal(element, *bits)),
            Storage::Sparse(entries) if entries.is_empty() => self.write_str("sparse<>"),
            Storage::Sparse(entries) => {
                let shape = elements.shape();
                let index = |&(position, _): &(usize, u64)| {
                    let digit = |axis: usize| position / shape[axis + 1..].iter().product::<usize>() % shape[axis];
                    format!("[{}]", Commas((0..shape.len()).map(digit)))
                };
                let values = entries.iter().map(|&(_, bits)| Literal(element, bits));
                write!(self, "sparse<[{}], [{}]>", Commas(entries.iter().map(index)), Commas(values))
            }
            Storage::Resource(resource) => self.resource(&resource.name, &resource.bytes, elements),
            Storage::Dense(bytes) if elements.len() > self.largest_inline => self.resource("constant", bytes, elements),
            Storage::Dense(_) if elements.len() > LONGEST_LIST => {
                let width = element.bits().div_ceil(8) as usize;
                self.write_str("dense<\"0x")?;
                elements.iter().for_each(|bits| self.hexadecimal(&bits.to_le_bytes()[..width]));
                self.write_str("\">")
            }
            Storage::Dense(_) => {
                self.write_str("dense<")?;
                self.nested_list(elements, elements.shape(), 0)?;
                self.write_char('>')
            }
        }
    }

    /// The block of this `shape` that is the `position`-th of `elements`.
    fn nested_list(&mut self, elements: &Elements, shape: &[usize], position: usize) -> fmt::Result {
        let Some((&size, inner)) = shape.split_first() else {
            return write!(self, "{}", Literal(elements.element(), elements.bits_at(position)));
        };
        self.write_char('[')?;
        self.list(0..size, |printer, digit| printer.nested_list(elements, inner, position * size + digit))?;
        self.write_char(']')
    }

    fn resource(&mut self, wanted_name: &str, bytes: &[u8], elements: &Elements) -> fmt::Result {
        let count = self.resources.len();
        let position = *self.resource_positions.entry((bytes.as_ptr().addr(), bytes.len())).or_insert(count);
        if position == count {
            let mut name = wanted_name.to_owned();
            while !self.resource_names.insert(name.clone()) {
                write!(name, "_{count}")?;
            }
            self.resources.push((name, elements.clone()));
        }
        write!(self.text, "dense_resource<{}>", Identifier(&self.resources[position].0))
    }

    pub(super) fn resource_section(&mut self) -> fmt::Result {
        /// Each blob starts with the alignment that it needs.
        const ALIGNMENT: u32 = 8;
        if self.resources.is_empty() {
            return Ok(());
        }
        self.write_str("\n{-#\n  dialect_resources: {\n    builtin: {")?;
        for (position, (name, elements)) in std::mem::take(&mut self.resources).into_iter().enumerate() {
            write!(self, "{}\n      {}: \"0x", if position == 0 { "" } else { "," }, Identifier(&name))?;
            self.hexadecimal(&ALIGNMENT.to_le_bytes());
            self.hexadecimal(&elements.to_bytes());
            self.write_char('"')?;
        }
        self.write_str("\n    }\n  }\n#-}\n")
    }

    fn hexadecimal(&mut self, bytes: &[u8]) {
        let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
        self.text.extend(digits.map(|digit| char::from(b"0123456789ABCDEF"[usize::from(digit)])));
    }
}
