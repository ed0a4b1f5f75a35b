//! A model's inputs, from files or made up.

use std::path::Path;

use anyhow::{Context, Result, bail};
use gridloom::ir::{Elements, ScalarType};
use gridloom::{DType, Dim, Tensor, TensorInfo, read_tensors};
use serde_json::Value;

/// Tensors by name.
pub struct Inputs(Vec<(String, Tensor)>);

impl Inputs {
    /// Reads each `[NAME=]FILE` or `NAME=JSON`. A tensor without a name is for the first input that has none yet.
    pub fn read(words: &[String], wanted: &[TensorInfo]) -> Result<Self> {
        let mut tensors = Vec::new();
        for word in words {
            match word.split_once('=').filter(|_| !Path::new(word).exists()) {
                None => tensors.extend(read_tensors(word)?),
                Some((name, text)) if let Ok(json) = serde_json::from_str(text) => {
                    let dtype = wanted.iter().find(|input| input.name == name).map_or(DType::F32, |input| input.dtype);
                    tensors.push((name.to_owned(), literal(&json, dtype).with_context(|| format!("input {name:?}"))?));
                }
                Some((name, path)) => {
                    let mut found = read_tensors(path)?;
                    let position = found.iter().position(|(other, _)| other == name || found.len() == 1);
                    let position = position.with_context(|| format!("{path} has no tensor called {name:?}"))?;
                    tensors.push((name.to_owned(), found.swap_remove(position).1));
                }
            }
        }
        for position in 0..tensors.len() {
            if tensors[position].0.is_empty() {
                let free = wanted.iter().find(|input| tensors.iter().all(|(name, _)| *name != input.name));
                tensors[position].0 =
                    free.context("there are more input files than the model has inputs")?.name.clone();
            }
            let (name, tensor) = &mut tensors[position];
            if let Some(input) = wanted.iter().find(|input| input.name == *name) {
                *tensor = narrowed(tensor, input)?;
            }
        }
        Ok(Self(tensors))
    }

    /// The same, but with no words it makes up inputs, the same ones each time.
    pub fn read_or_invent(words: &[String], wanted: &[TensorInfo]) -> Result<Self> {
        if !words.is_empty() {
            return Self::read(words, wanted);
        }
        let mut random = fastrand::Rng::with_seed(0);
        wanted
            .iter()
            .map(|input| Ok((input.name.clone(), invent(input, &mut random)?)))
            .collect::<Result<_>>()
            .map(Self)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Tensor)> {
        self.0.iter().map(|(name, tensor)| (name.as_str(), tensor))
    }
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

/// NumPy makes 64-bit arrays unless it is told otherwise, so those are accepted for 32-bit inputs.
fn narrowed(tensor: &Tensor, input: &TensorInfo) -> Result<Tensor> {
    Ok(match (tensor.dtype(), input.dtype) {
        (DType::F64, DType::F32) => {
            Tensor::new(tensor.shape(), tensor.as_slice::<f64>()?.iter().map(|&x| x as f32).collect::<Vec<_>>())?
        }
        (DType::I64, DType::I32) => {
            let narrow = |&x: &i64| i32::try_from(x).ok().with_context(|| format!("input {input} cannot hold {x}"));
            Tensor::new(tensor.shape(), tensor.as_slice()?.iter().map(narrow).collect::<Result<Vec<_>>>()?)?
        }
        _ => tensor.clone(),
    })
}

/// Floats in -1..1, and integers that are 0 or 1, which suit an index or a mask.
fn invent(input: &TensorInfo, random: &mut fastrand::Rng) -> Result<Tensor> {
    let size = |dim: &Dim| match dim {
        Dim::Fixed(size) => Ok(*size),
        Dim::Named(name) => bail!("input {input} needs sizes: give --dim {name}=N, or --input"),
        Dim::Any => bail!("input {input} has a size without a name: give --input"),
    };
    let dims = input.shape.as_ref().with_context(|| format!("input {input} has no rank: give --input"))?;
    let shape = dims.iter().map(size).collect::<Result<Vec<_>>>()?;
    if shape.iter().fold(1usize, |count, &size| count.saturating_mul(size)) > 1 << 31 {
        bail!("input {input} has more than 2^31 elements");
    }
    let element = ScalarType::from(input.dtype);
    let draw = || if element.is_float() { element.encode(random.f64() * 2.0 - 1.0) } else { random.bool().into() };
    Ok(Elements::from_bits(element, shape, std::iter::repeat_with(draw)).to_tensor(input.dtype.is_unsigned())?)
}
