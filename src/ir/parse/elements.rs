//! Dense, sparse and borrowed elements in text.

use bytes::Bytes;

use super::lexer::{Parsed, Token};
use super::{Parser, Weights};
use crate::ir::{Elements, Resource, ScalarType};

impl Parser<'_> {
    pub(super) fn elements(&mut self, element: ScalarType, shape: Vec<usize>) -> Parsed<Elements> {
        let form = self.advance();
        self.within("<", ">", |parser| match form {
            "dense" => parser.dense(element, shape),
            "sparse" => parser.sparse(element, shape),
            _ => parser.resource(element, shape),
        })
    }

    fn dense(&mut self, element: ScalarType, shape: Vec<usize>) -> Parsed<Elements> {
        let mut values = Vec::new();
        match (self.token, self.text) {
            (_, ">") if shape.contains(&0) => {}
            (_, "[") => self.nested_list(element, &shape, &mut values)?,
            (Token::String, _) => return self.packed(element, shape),
            _ => return Ok(Elements::splat(element, shape, self.literal(element)?)),
        }
        Ok(Elements::from_bits(element, shape, values))
    }

    fn nested_list(&mut self, element: ScalarType, shape: &[usize], values: &mut Vec<u64>) -> Parsed<()> {
        let Some((&size, inner)) = shape.split_first() else {
            return self.literal(element).map(|bits| values.push(bits));
        };
        let at = self.at;
        match self.enclosed("[", "]", |parser| parser.nested_list(element, inner, values))?.len() {
            count if count == size => Ok(()),
            count => self.fail(at, format!("this list has {count} items, but the type calls for {size}")),
        }
    }

    /// A hexadecimal string, in which each element takes whole bytes.
    fn packed(&mut self, element: ScalarType, shape: Vec<usize>) -> Parsed<Elements> {
        let (at, bytes, width) = (self.at, self.hexadecimal()?, element.bits().div_ceil(8) as usize);
        let mut values =
            bytes.chunks(width).map(|bytes| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)));
        match width * shape.iter().product::<usize>() {
            _ if bytes.len() == width => Ok(Elements::splat(element, shape, values.next().unwrap_or(0))),
            needed if bytes.len() == needed => Ok(Elements::from_bits(element, shape, values)),
            needed => self.fail(at, format!("there are {} bytes, but the type calls for {needed}", bytes.len())),
        }
    }

    /// `[indices], values`
    fn sparse(&mut self, element: ScalarType, shape: Vec<usize>) -> Parsed<Elements> {
        let (at, rank) = (self.at, shape.len());
        // One number stands for an index whose digits are all the same.
        let index = |parser: &mut Self| match parser.text {
            "[" => parser.enclosed("[", "]", |parser| parser.integer::<usize>()),
            _ => Ok(vec![parser.integer()?; rank]),
        };
        let indices = match self.text {
            ">" => Vec::new(),
            "[" => self.enclosed("[", "]", index)?,
            _ => vec![index(self)?],
        };
        if self.text != ">" || !indices.is_empty() {
            self.expect(",")?;
        }
        let values = self.dense(element, vec![indices.len()])?;
        let sparse = Elements::sparse(element, &shape[..], indices.iter().map(Vec::as_slice).zip(values.iter()));
        sparse.map_or_else(|| self.fail(at, format!("one of these is not an index into the shape {shape:?}")), Ok)
    }

    fn resource(&mut self, element: ScalarType, shape: Vec<usize>) -> Parsed<Elements> {
        let (at, name) = (self.at, self.name()?);
        let Some(bytes) = self.weights(&name, at)? else {
            let places = "in a resource section nor in a .safetensors file of the same name as this one";
            return self.fail(at, format!("the resource {name:?} is neither {places}"));
        };
        let length = bytes.len();
        let elements = Elements::from_resource(element, &shape[..], Resource { name: name.into(), bytes });
        elements.map_or_else(
            || self.fail(at, format!("this resource has {length} bytes, which are not {shape:?} of {element}")),
            Ok,
        )
    }

    fn weights(&mut self, name: &str, at: usize) -> Parsed<Option<Bytes>> {
        if self.inline_weights.is_none() {
            self.inline_weights = Some(self.revisit(0, Self::resource_sections)?);
        }
        if let Some(bytes) = self.inline_weights.as_ref().and_then(|weights| weights.get(name)) {
            return Ok(Some(bytes.clone()));
        }
        if self.outside_weights.is_none() {
            let loaded =
                (self.load_weights)().or_else(|error| self.fail(at, format!("the weights cannot be read: {error}")));
            self.outside_weights = Some(loaded?);
        }
        Ok(self.outside_weights.as_ref().and_then(|weights| weights.get(name).cloned()))
    }

    /// Finds each `{-# #-}` from here on, and reads the blobs of the builtin dialect.
    fn resource_sections(&mut self) -> Parsed<Weights> {
        let (mut weights, mut is_inside) = (Weights::default(), false);
        while self.token != Token::End && (is_inside || self.at > 0 || self.source.contains("{-#")) {
            match self.advance() {
                mark @ ("{-#" | "#-}") => is_inside = mark == "{-#",
                "builtin" if is_inside => {
                    self.expect(":")?;
                    weights.extend(self.enclosed("{", "}", Self::blob)?);
                }
                _ => {}
            }
        }
        Ok(weights)
    }

    fn blob(&mut self) -> Parsed<(String, Bytes)> {
        let name = self.name()?.into_owned();
        self.expect(":")?;
        let (at, bytes) = (self.at, Bytes::from(self.hexadecimal()?));
        if bytes.len() >= 4 {
            Ok((name, bytes.slice(4..)))
        } else {
            self.fail(at, "a blob starts with four bytes of alignment")
        }
    }
}
