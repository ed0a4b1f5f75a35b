//! A model's inputs, from files or the command line.

use std::path::Path;

use anyhow::{Context, Result};
use gridloom::ir::{Elements, ScalarType};
use gridloom::{DType, Tensor, TensorInfo, read_tensors};
use serde_json::Value;

use crate::pictures::{self, PictureArgs};
use crate::text;

/// Tensors by name.
pub struct Inputs(Vec<(String, Tensor)>);

/// What a word of the command line gives for one input.
enum Source<'a> {
    Tensor(Tensor),
    Json(Value),
    Picture(&'a Path),
}

impl Inputs {
    /// Reads each `[NAME=]FILE` or `NAME=JSON`. A tensor without a name is for the first input that has none yet.
    pub fn read(words: &[String], wanted: &[TensorInfo], pictures: &PictureArgs) -> Result<Self> {
        let mut given = Vec::new();
        for word in words {
            given.extend(sources(word)?);
        }
        let named: Vec<_> = given.iter().map(|(name, _)| name.clone()).collect();
        let mut free = wanted.iter().filter(|input| !named.contains(&input.name));
        let read = |(name, source): (String, Source)| {
            let input = match name.as_str() {
                "" => free.next().context("there are more input files than the model has inputs")?,
                _ => wanted.iter().find(|input| input.name == name).with_context(|| {
                    format!(
                        "there is no input {name:?}; the model takes {}",
                        text::names(wanted.iter().map(|input| &input.name))
                    )
                })?,
            };
            let tensor = match source {
                Source::Tensor(tensor) => converted(tensor, input)?,
                Source::Json(json) => literal(&json, input.dtype).with_context(|| format!("input {name:?}"))?,
                Source::Picture(path) => pictures.read(path, input)?,
            };
            Ok((input.name.clone(), tensor))
        };
        given.into_iter().map(read).collect::<Result<_>>().map(Self)
    }

    pub fn push(&mut self, name: &str, tensor: Tensor) {
        self.0.push((name.to_owned(), tensor));
    }

    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.iter().find_map(|(other, tensor)| (other == name).then_some(tensor))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Tensor)> {
        self.0.iter().map(|(name, tensor)| (name.as_str(), tensor))
    }
}

/// What `word` gives, each with its input's name, or an empty one.
fn sources(word: &str) -> Result<Vec<(String, Source<'_>)>> {
    let (name, text) = word.split_once('=').filter(|_| !Path::new(word).exists()).unwrap_or(("", word));
    let source = match serde_json::from_str(text) {
        Ok(json) if !name.is_empty() => Source::Json(json),
        _ if pictures::format(Path::new(text)).is_some() => Source::Picture(Path::new(text)),
        _ if name.is_empty() => {
            return Ok(read_tensors(text)?.into_iter().map(|(name, tensor)| (name, Source::Tensor(tensor))).collect());
        }
        _ => {
            let mut found = read_tensors(text)?;
            let position = found.iter().position(|(other, _)| other == name || found.len() == 1);
            Source::Tensor(
                found.swap_remove(position.with_context(|| format!("{text} has no tensor called {name:?}"))?).1,
            )
        }
    };
    Ok(vec![(name.to_owned(), source)])
}

/// The tensor for a number, a boolean, or nested lists of those.
fn literal(json: &Value, dtype: DType) -> Result<Tensor> {
    let (mut shape, mut level) = (Vec::new(), vec![json]);
    while let Some(size) = level.first().and_then(|first| first.as_array()).map(Vec::len) {
        let rows = level.iter().map(|row| row.as_array().filter(|row| row.len() == size)).collect::<Option<Vec<_>>>();
        level = rows.context("its lists differ in length")?.into_iter().flatten().collect();
        shape.push(size);
    }
    let element = ScalarType::from(dtype);
    let bits = |value: &&Value| {
        let bits = match dtype {
            _ if dtype.is_float() => value.as_f64().map(|number| element.encode(number)),
            DType::Bool if value.is_boolean() => value.as_bool().map(u64::from),
            _ if dtype.is_unsigned() || dtype == DType::Bool => value.as_u64().filter(|&n| element.wrap(n) == n),
            _ => value.as_i64().filter(|&n| element.to_signed(n as u64) == n).map(|n| element.wrap(n as u64)),
        };
        bits.with_context(|| format!("{value} is not of type {dtype}"))
    };
    Ok(Elements::from_bits(element, shape, level.iter().map(bits).collect::<Result<Vec<_>>>()?)
        .to_tensor(dtype.is_unsigned())?)
}

/// NumPy makes `float64` and its widest integers unless it is told otherwise, so the model's own types take those.
fn converted(tensor: Tensor, input: &TensorInfo) -> Result<Tensor> {
    let (from, to) = (tensor.dtype(), input.dtype);
    let (source, target) = (ScalarType::from(from), ScalarType::from(to));
    let convert = |bits: u64| {
        let converted =
            if to.is_float() { target.encode(source.decode(bits)) } else { target.wrap(source.to_signed(bits) as u64) };
        let fits = match to {
            _ if to.is_float() => target.decode(converted).is_finite() || !source.decode(bits).is_finite(),
            _ if to.is_unsigned() => i128::from(converted) == source.to_signed(bits).into(),
            _ => target.to_signed(converted) == source.to_signed(bits),
        };
        fits.then_some(converted).with_context(|| format!("input {input} cannot hold {}", text::element(from, bits)))
    };
    let is_taken = match from {
        DType::F64 => matches!(to, DType::F32 | DType::F16 | DType::BF16),
        DType::I64 | DType::I32 => from != to && !to.is_float() && to != DType::Bool,
        _ => false,
    };
    if !is_taken {
        return Ok(tensor);
    }
    let elements = Elements::from(&tensor).iter().map(convert).collect::<Result<Vec<_>>>()?;
    Ok(Elements::from_bits(target, tensor.shape(), elements).to_tensor(to.is_unsigned())?)
}
