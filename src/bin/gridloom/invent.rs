//! Made-up inputs, for the subcommands that need some but care little which.

use anyhow::{Context, Result, bail, ensure};
use gridloom::ir::Elements;
use gridloom::{Dim, TensorInfo};

use crate::arguments::ModelArgs;
use crate::inputs::Inputs;
use crate::text;

/// A model whose inputs may be left out.
#[derive(clap::Args)]
pub struct TrialArgs {
    /// The shape of an input to make up, where the model has no name for its sizes
    #[arg(long = "shape", value_name = "NAME=AxBx...", value_parser = parse_shape)]
    shapes: Vec<(String, Vec<usize>)>,
    #[command(flatten)]
    pub model: ModelArgs,
}

fn parse_shape(text: &str) -> Result<(String, Vec<usize>), String> {
    let sizes = |sizes: &str| sizes.split_terminator(['x', ',']).map(|size| size.parse().ok()).collect::<Option<_>>();
    let parsed = text.rsplit_once('=').and_then(|(name, shape)| Some((name.to_owned(), sizes(shape)?)));
    parsed.ok_or_else(|| "expected a name and a shape, as in image=1x3x224x224".to_owned())
}

impl TrialArgs {
    /// The inputs that are given, and made-up ones for the others: the same ones each time.
    pub fn inputs(&self, declared: &[TensorInfo]) -> Result<Inputs> {
        let (wanted, mut inputs) = (self.model.with_dims(declared), self.model.inputs(declared)?);
        let mut shapes: Vec<_> =
            inputs.iter().map(|(name, tensor)| (name.to_owned(), tensor.shape().to_vec())).collect();
        for (name, _) in &self.shapes {
            ensure!(wanted.iter().any(|input| input.name == *name), "--shape names {name:?}, which is no input");
        }
        shapes.extend(self.shapes.iter().cloned());

        let missing: Vec<_> = wanted.iter().filter(|input| inputs.get(&input.name).is_none()).collect();
        let mut needed = Vec::new();
        for (input, position) in missing.iter().zip(0..) {
            match shape_of(input, &wanted, &shapes) {
                Ok(shape) => {
                    let elements =
                        Elements::random(input.dtype.into(), shape, self.model.seed.unwrap_or(0) ^ (position << 32));
                    let elements = elements.with_context(|| format!("cannot make up input {input}"))?;
                    inputs.push(&input.name, elements.to_tensor(input.dtype.is_unsigned())?);
                }
                Err(flags) => {
                    needed.extend(flags.into_iter().filter(|flag| !needed.contains(flag)).collect::<Vec<_>>())
                }
            }
        }
        if !needed.is_empty() {
            bail!("the inputs cannot be made up without their sizes: give --input, or {}", needed.join(" "));
        }
        if !missing.is_empty() && !self.model.inputs.is_empty() {
            eprintln!("note: made up {}", text::names(missing.iter().map(|input| &input.name)));
        }
        Ok(inputs)
    }
}

/// The shape of `input`, given the `shapes` of some of the `wanted` inputs, or else the flags that would give it.
fn shape_of(
    input: &TensorInfo,
    wanted: &[TensorInfo],
    shapes: &[(String, Vec<usize>)],
) -> Result<Vec<usize>, Vec<String>> {
    let stated = |input: &TensorInfo| shapes.iter().find(|(name, _)| *name == input.name).map(|(_, shape)| shape);
    let dims = match (stated(input), &input.shape) {
        (Some(shape), _) => return Ok(shape.clone()),
        (None, Some(dims)) if !dims.contains(&Dim::Any) => dims,
        _ => return Err(vec![format!("--shape {}=AxBx...", input.name.escape_debug())]),
    };
    let size = |dim: &Dim| match dim {
        Dim::Fixed(size) => Some(*size),
        _ => wanted
            .iter()
            .find_map(|other| stated(other)?.get(other.shape.as_ref()?.iter().position(|same| same == dim)?).copied()),
    };
    let flags = || dims.iter().filter(|dim| size(dim).is_none()).map(|dim| format!("--dim {dim}=N")).collect();
    dims.iter().map(size).collect::<Option<_>>().ok_or_else(flags)
}
